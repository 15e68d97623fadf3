"""The tables of docs/explanation/guarantees.md, "The recovery rule" and "After an answer", row by row."""

from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest

from ledger import knowledge
from ledger.models import Attempt, Evidence
from recovery.connectors.base import Traits
from recovery.engine.questions.models import Choice
from recovery.engine.reconcile.facts import Allowed, Facts
from recovery.engine.reconcile.rule import Ask, Clear, Rest, Wait, next_move

BLIND = Traits(timeout=timedelta(seconds=10), account="one")
FINDS = replace(BLIND, can_look_up=True)
SETTLES = replace(FINDS, settle=timedelta(seconds=20))
KEYED = replace(BLIND, key_window=timedelta(seconds=1000))


def at(seconds):
    return datetime(2026, 1, 1, tzinfo=UTC) + timedelta(seconds=seconds)


def tried(ending="unknown", began=0, stopped=1, **more):
    """Its deadline is 10 s after it began. `stopped` is counted from then too, and None while its sender lives."""
    stopped_at = None if stopped is None else at(began + stopped)
    return Attempt(ending=ending, began_at=at(began), deadline=at(began + 10), stopped_at=stopped_at, **more)


def keyed(*arguments, **fields):
    return tried(*arguments, deduplicated_until=at(1000), **fields)


def looked(finding, seconds, **more):
    return Evidence(source="lookup", finding=finding, began_at=at(seconds), at=at(seconds), **more)


def facts(traits, now, attempts=(), *lookups, **more):
    known = knowledge.derive(attempts, lookups)
    return Facts(
        now=at(now), traits=traits, state=known.state, outcome=known.outcome, attempts=attempts, lookups=lookups, **more
    )


def failing(*seconds):
    return [looked("cannot_tell", each, failed=True) for each in seconds]


LOST, FROZEN = [tried()], [tried("interrupted", stopped=None)]
THRICE = [keyed(began=each) for each in (0, 20, 40)]
SAFE = {"is_safe_to_repeat": True}
ANY = "confirm refute approve deny"

UNKNOWN = {
    "a lookup comes first": (facts(SETTLES, 2, LOST), "Look"),
    "the lookup finds it": (facts(SETTLES, 2, LOST, looked("found", 2)), "Rest closed"),
    "denied": (facts(KEYED, 50, [keyed()], denied=True), "Rest closed"),
    "three attempts": (facts(KEYED, 60, THRICE), f"Ask too_many {ANY}"),
    "three attempts, though safe": (facts(BLIND, 60, THRICE, **SAFE), f"Ask too_many {ANY}"),
    "other content": (facts(SETTLES, 40, LOST, looked("different", 40)), f"Ask other_content {ANY}"),
    "disputed": (facts(SETTLES, 40, LOST, looked("absent", 40), disputed_at=at(35)), f"Ask disputed {ANY}"),
    "a failure kept under the key": (facts(KEYED, 50, [keyed(cached=True)]), "Ask may_yet_apply confirm deny"),
    "inside the key's window": (facts(KEYED, 889, [keyed()]), "Send"),
    "inside it, while the sender lives": (facts(KEYED, 20, [keyed("interrupted", stopped=None)]), "Send"),
    "near its end": (facts(KEYED, 890, [keyed()]), f"Ask cannot_tell {ANY}"),
    "a key that went to another account": (facts(KEYED, 50, [keyed()], moved=True), f"Ask cannot_tell {ANY}"),
    "absent after the settle time": (facts(SETTLES, 30, LOST, looked("absent", 30)), "Clear destination"),
    "absent too early": (facts(SETTLES, 29, LOST, looked("absent", 29)), "Wait 30"),
    "absent, counted from a late stop": (facts(SETTLES, 60, [tried(stopped=50)], looked("absent", 60)), "Wait 70"),
    "absent while the sender lives": (facts(SETTLES, 99, FROZEN, looked("absent", 99)), f"Ask sender_alive {ANY}"),
    "absent at another account": (facts(SETTLES, 40, LOST, looked("absent", 40), moved=True), f"Ask cannot_tell {ANY}"),
    "safe to repeat": (facts(BLIND, 10, LOST, **SAFE), "Send"),
    "safe, before the deadline": (facts(BLIND, 9, LOST, **SAFE), "Wait 10"),
    "safe, while the sender lives": (facts(BLIND, 99, FROZEN, **SAFE), f"Ask sender_alive {ANY}"),
    "the lookup is failing": (facts(SETTLES, 100, LOST, *failing(2, 100)), "Wait 122"),
    "the lookup has long been failing": (facts(SETTLES, 122, LOST, *failing(2, 122)), f"Ask cannot_tell {ANY}"),
    "a miss that proves nothing": (facts(FINDS, 99, LOST, looked("cannot_tell", 99)), f"Ask cannot_tell {ANY}"),
    "a later refusal": (facts(BLIND, 99, [tried(), tried("refused", 50)]), f"Ask cannot_tell {ANY}"),
    "nothing to ask": (facts(BLIND, 2, LOST), f"Ask cannot_tell {ANY}"),
    "its task has ended": (facts(KEYED, 50, [keyed()], task_finished=True), "Ask cannot_tell confirm refute deny"),
}
APPROVED, REFUTED = ({"allowed": Allowed(each, at(5))} for each in (Choice.APPROVE, Choice.REFUTE))
DECIDED = {
    "approved, before the deadline": (facts(BLIND, 6, LOST, **APPROVED), "Wait 10"),
    "approved": (facts(BLIND, 10, LOST, **APPROVED), "Send"),
    "approved, with a lookup": (facts(FINDS, 10, LOST, looked("cannot_tell", 9.5), **APPROVED), "Look"),
    "approved, while the sender lives": (facts(BLIND, 99, FROZEN, **APPROVED), "Wait"),
    "refuted": (facts(BLIND, 10, LOST, **REFUTED), "Clear person"),
}
DONE, BUSY = [tried("applied")], [tried("not_sent", reached=True)]
ANSWERED = {
    "never tried": (facts(SETTLES, 0), "Send"),
    "a success is looked up at once": (facts(SETTLES, 1, DONE), "Look"),
    "not there yet": (facts(SETTLES, 2, DONE, looked("absent", 2)), "Wait"),
    "absent after the settle time": (facts(SETTLES, 21, DONE, looked("absent", 21)), "Contradict"),
    "found with other content": (facts(SETTLES, 2, DONE, looked("different", 2)), "Contradict"),
    "contradicted": (facts(BLIND, 9, [tried("applied", contradicted=True)]), f"Ask contradicted {ANY}"),
    "no lookup": (facts(BLIND, 1, DONE), "Rest closed"),
    "a lookup that cannot tell": (facts(SETTLES, 2, DONE, looked("cannot_tell", 2)), "Rest closed"),
    "a lookup that fails": (facts(SETTLES, 2, DONE, *failing(2)), "Wait"),
    "for an hour": (facts(SETTLES, 3602, DONE, *failing(2, 3602)), "Ask unverified confirm refute deny"),
    "pending": (facts(SETTLES, 9000, [tried("pending")], looked("pending", 9000)), "Wait"),
    "partial": (facts(BLIND, 2, [tried("partial")]), f"Ask partial {ANY}"),
    "refused": (facts(SETTLES, 2, [tried("refused")]), "Rest closed"),
    "not sent": (facts(BLIND, 1, BUSY), "Wait 2"),
    "not sent, after the pause": (facts(BLIND, 2, BUSY), "Send"),
    "not sent, until it says": (facts(BLIND, 2, [tried("not_sent", retry_at=at(90))]), "Wait 90"),
    "never left": (facts(SETTLES, 2, [tried("not_sent")]), "Send"),
    "turned away, with a lookup": (facts(SETTLES, 2, BUSY), "Look"),
    "turned away, and looked up": (facts(SETTLES, 2, BUSY, looked("absent", 2)), "Send"),
    "turned away since the last look": (facts(SETTLES, 2, BUSY, looked("absent", 0)), "Look"),
    "not sent for an hour": (facts(BLIND, 3600, [*BUSY, tried("not_sent", 3598)]), "Ask unreachable approve deny"),
    "a bad credential": (facts(BLIND, 1, [tried("not_sent", needs_person=True)]), "Ask setup approve deny"),
    "halted by a long pause": (facts(BLIND, 9000, [tried("not_sent", halted=True)]), "Send"),
    "halted again and again": (
        facts(BLIND, 9000, [tried("not_sent", each, halted=True) for each in (0, 1, 2, 3, 3603)]),
        "Ask unreachable approve deny",
    ),
}


def spelt(move):
    match move:
        case Ask(_, reason, choices):
            return " ".join(["Ask", reason, *choices])
        case Clear(_, basis):
            return f"Clear {basis}"
        case Rest(still_open):
            return f"Rest {'open' if still_open else 'closed'}"
        case Wait(until) if until:
            return f"Wait {(until - at(0)).total_seconds():g}"
    return type(move).__name__


@pytest.mark.parametrize(
    ("known", "expected"),
    [
        pytest.param(*row, id=f"{table}: {name}")
        for table, rows in {"unknown": UNKNOWN, "decided": DECIDED, "answered": ANSWERED}.items()
        for name, row in rows.items()
    ],
)
def test_the_first_row_that_applies_is_taken(known, expected):
    assert spelt(next_move(known)) == expected
