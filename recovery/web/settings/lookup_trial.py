"""Tries a web service's lookup with the settings as they are typed, and says what came of it in plain words."""

import time
import uuid
from dataclasses import dataclass, replace

from ledger import exact_json
from ledger.errors import Invalid, inside
from recovery.connectors.base import Connector
from recovery.connectors.http.config import Config
from recovery.connectors.http.exchange import Reply
from recovery.connectors.http.lookup import SAME_FOR_ANY_ID, shows_more
from recovery.connectors.http.placeholders import MISSING, is_an_id, pick
from recovery.connectors.http.records import read_json
from recovery.connectors.http.trial import Trial, try_lookup
from recovery.connectors.results import Absent, CannotTell, Found, Lookalikes, LookupResult
from recovery.engine.operations.exchange import clean_summary
from recovery.engine.reconcile import lookalikes
from recovery.runtime import runner
from recovery.web.forms.destinations import RequestFields
from recovery.web.forms.proof import LOOKUP
from recovery.web.forms.sample import TRIAL
from recovery.web.settings import lost_answers, saving
from recovery.web.words import count, span

_SECONDS = 15  # a person is waiting
_MOST_RECORDS = 5
_MOST_CHARACTERS = 3000
_RULE_OUT = "A wrong address or key may also show nothing. To rule that out, try an action that did happen."
_FOR_A_RECORD = {
    "applied": "Capyweb would call it done, and not send it again.",
    "pending": "Capyweb would wait, and keep looking.",
    "different": "Capyweb would ask you, and not send it again by itself.",
    "reversed": "Capyweb would tell you that it failed or was undone.",
}


@dataclass(frozen=True)
class Verdict:
    tone: str
    """The class of its notice."""
    headline: str
    reasons: tuple[str, ...]
    mends: tuple[str, ...] = ()
    seen_label: str = ""
    seen: tuple[str, ...] = ()
    when: str = "After a lost answer"
    has_worked: bool = True
    """The service gave a reply that could be read, and that would not confirm just anything."""


def run(form: RequestFields) -> list[Verdict]:
    """Gives none if the form has a mistake, which is then beside its field. Call it outside any transaction."""
    form.unfolded += (LOOKUP, TRIAL)
    if not form.is_valid():
        return []
    try:
        with inside("config"):
            config = (connector := form.connector()).config
            if config.lookup is None:
                raise Invalid("is needed before the lookup can be tried", field="lookup.url")
    except Invalid as error:
        saving.show(form, error, "config.")
        return []
    runner.release_connection()
    try:
        trial = try_lookup(connector, config, form.sample(), time.monotonic() + _SECONDS)
    except Invalid as error:
        form.reject_sample(error)
        return []
    verdicts = [_after_a_lost_answer(trial, config, lost_answers.weakness(connector))]
    if trial.finds_the_unsent or any(map(_has_failed, (trial.lost, trial.answered))) or not _has_asked(trial, config):
        verdicts[0] = replace(verdicts[0], has_worked=False)
    if trial.answered:
        verdicts.append(_with_the_answer(trial.answered))
    return [_without_secrets(verdict, connector) for verdict in verdicts]


def _has_failed(result: LookupResult | None) -> bool:
    return isinstance(result, CannotTell) and (result.failed or result == SAME_FOR_ANY_ID)


def _has_asked(trial: Trial, config: Config) -> bool:
    """A lookup that needs the answer is not made without a sample of one."""
    assert config.lookup
    return not config.lookup.needs_answer or isinstance(trial.answered, Found)


def _after_a_lost_answer(trial: Trial, config: Config, weakness: str) -> Verdict:
    match result := trial.lost:
        case Found() if trial.finds_the_unsent:
            why = "It finds an id that was never sent, so it would call a lost action done."
            mend = "Check the address. Then say which record matches, such as: reference = {operation_id}"
            verdict = Verdict("error", "This lookup would confirm anything", (why,), (mend,))
        case Found():
            reasons = _found_by(result, trial.operation_id, config), result.summary, _FOR_A_RECORD[result.status]
            verdict = Verdict("success" if result.status == "applied" else "warning", "Found", reasons)
        case Absent():
            verdict = Verdict("", "Not there", (result.summary, _sends_again(config), _RULE_OUT))
        case CannotTell():
            verdict = Verdict("warning", "Cannot tell", (result.summary, _in_doubt(config)))
            if not weakness or result.failed:
                verdict = replace(verdict, mends=_mends(result, trial.reply, config))
        case Lookalikes():
            verdict = _among_lookalikes(result, trial.reply, config)
    if weakness:
        verdict = replace(verdict, tone="warning", mends=(weakness, *verdict.mends))
    return _showing(verdict, result, trial.reply)


def _with_the_answer(result: LookupResult) -> Verdict:
    match result:
        case Found():
            tone = "success" if result.status == "applied" else "warning"
            verdict = Verdict(tone, "Found", (result.summary, _FOR_A_RECORD[result.status]))
        case Absent():
            doubt = "If that lasted, it would contradict the answer, and you would be asked."
            verdict = Verdict("warning", "Not there", (result.summary, doubt))
        case CannotTell():
            verdict = Verdict("warning", "Cannot tell", (result.summary,))
        case Lookalikes():
            verdict = Verdict("warning", _matching(result), ("No record has the id that is in the answer.",))
    return replace(_showing(verdict, result, None), when="With the sample answer")


def _among_lookalikes(seen: Lookalikes, reply: Reply | None, config: Config) -> Verdict:
    """Takes this look for the one before a first attempt, and asks the engine what each later look would mean."""
    claimant = lookalikes.Claimant(baseline=lookalikes.baseline_of(seen))
    new = Found("applied", "", reference=str(uuid.uuid4()))
    if_one_appears = lookalikes.conclude(replace(seen, records=(*seen.records, new)), claimant)
    if_none_does = lookalikes.conclude(seen, claimant)

    reasons = ["Capyweb also looks before it sends, so only a record that is new since then can count."]
    reasons.append("The list counts as whole." if seen.is_whole else "The list may be only one page of several.")
    if isinstance(if_one_appears, Found):
        reasons.append("If one new record matched, and no other action could have made it, it would be found.")
    else:
        reasons.append("Even with a new record, it could not tell.")
    if isinstance(if_none_does, Absent):
        reasons.append(f"If none did, it would be missing. {_sends_again(config)}")
    elif isinstance(if_one_appears, Found):
        reasons.append(f"If none did, it could not tell. {if_none_does.summary}")
    else:
        reasons.append(_in_doubt(config))
    if not seen.records:
        reasons.append(_RULE_OUT)
    elif odd := next((record for record in seen.records if record.status != "applied"), None):
        reasons.append(f"Of a record like one of these it would say: \u201c{odd.summary}\u201d")

    mends = [] if seen.is_whole else [_about_pages(reply, config)]
    if any(not record.reference for record in seen.records):
        mends.append("Under \u201cReading its answers\u201d, name the field with a record's own id.")
    mends += _about_settling(config)
    is_sound = isinstance(if_one_appears, Found) and isinstance(if_none_does, Absent)
    return Verdict("" if is_sound else "warning", _matching(seen), tuple(reasons), tuple(mends))


def _matching(seen: Lookalikes) -> str:
    number = len(seen.records)
    return f"{count(number, 'record')} {'matches' if number == 1 else 'match'} now" if number else "Nothing matches now"


def _found_by(found: Found, operation_id: str, config: Config) -> str:
    assert config.lookup
    record = read_json(found.body)
    if config.marker and operation_id in str(pick(record, config.marker.field)):
        return "The record carries this action's marker."
    is_addressed = any(map(is_an_id, config.lookup.queries[-1].url.placeholders))
    if is_addressed and operation_id.encode() not in found.body:
        return "The record is at an address that holds this action's id."
    return "The record holds this action's id."


def _sends_again(config: Config) -> str:
    assert config.lookup
    assert config.lookup.settle_seconds is not None
    settle = span(config.lookup.settle_seconds)
    return f"If it were still missing {settle} after the time for an answer ran out, Capyweb would send it again."


def _in_doubt(config: Config) -> str:
    if config.idempotency or config.repeats:
        return "Capyweb would send it again while that is safe, and otherwise ask you."
    return "Capyweb would ask you."


def _mends(result: CannotTell, reply: Reply | None, config: Config) -> tuple[str, ...]:
    """Goes by the reply and the settings, and never by the wording of the result."""
    assert config.lookup
    if reply is None:
        return ("Check the lookup address, and that the service is up.",)
    if reply.status in (401, 403):
        return ("Check the key. A lookup gets it only on the same server as the address.",)
    query, document = config.lookup.queries[-1], read_json(reply.body)
    if result.failed and reply.status != 200:
        return ("Check the lookup address. It must answer by itself, without sending Capyweb elsewhere.",)
    if result.failed:
        return ("The reply must be JSON. See below which field holds the records, and name that one.",)
    mends = []
    if reply.status == 200:
        mends.append("Compare the fields that you have named with the reply below.")
        held = pick(document, query.records) if query.records else document
        if isinstance(held, list) and (query.complete is None or shows_more(reply, document)):
            mends.append(_about_pages(reply, config))
        if config.marker:
            mends.append("Older records have no marker. Once an action has been sent with one, try its id.")
    return (*mends, *_about_settling(config))


def _about_pages(reply: Reply | None, config: Config) -> str:
    assert config.lookup
    narrow = "Narrow the address, with a search or a larger page, so that all that could match fits on one page."
    if config.lookup.queries[-1].complete is not None or (reply and shows_more(reply, read_json(reply.body))):
        return narrow
    return "Say when the list is whole, or tick that it never comes in pages."


def _about_settling(config: Config) -> list[str]:
    assert config.lookup
    if config.lookup.settle_seconds is not None:
        return []
    return [
        "If the service shows every record within a known time, give the seconds after which not finding it is proof."
    ]


def _showing(verdict: Verdict, result: LookupResult, reply: Reply | None) -> Verdict:
    if isinstance(result, Found):
        label, bodies = "What it found", [result.body]
    elif isinstance(result, Lookalikes) and result.records:
        label = f"The first {_MOST_RECORDS} that match" if len(result.records) > _MOST_RECORDS else "What matches"
        bodies = [record.body for record in result.records[:_MOST_RECORDS]]
    elif reply:
        label, bodies = f"Its reply: {reply}", [reply.body]
    else:
        return verdict
    return replace(verdict, seen_label=label, seen=tuple(map(_readable, bodies)))


def _readable(body: bytes) -> str:
    if (document := read_json(body)) is not MISSING:
        return exact_json.dumps(document, indent=2)
    return body.decode(errors="replace") or "(empty)"


def _without_secrets(verdict: Verdict, connector: Connector) -> Verdict:
    """A text is cut only afterwards, or half of a secret could be left at its end."""
    seen = [clean_summary(text, connector) for text in verdict.seen]
    return replace(
        verdict,
        reasons=tuple(clean_summary(reason, connector) for reason in verdict.reasons),
        seen=tuple(text if len(text) <= _MOST_CHARACTERS else f"{text[:_MOST_CHARACTERS]}\n… (cut)" for text in seen),
    )
