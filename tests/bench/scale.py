"""Pages and the sweep at 1,000,000 operations, against 10,000. Run it with `make bench-scale`.

Two databases on one PostgreSQL take turns. The larger holds the smaller's history and 99 times as much before it, and
both have the same open work. A page's time is that of the whole request, through the middleware, view and template.
"""

import logging
import os
import statistics
import sys
import time
from contextlib import ExitStack, contextmanager
from unittest import mock

from django.db import connection, connections

from tests.bench import rig
from tests.servers.model import ScriptedModel
from tests.servers.shop import Shop, lost_answer, order, terms

SIZES = 10_000, int(os.environ.get("ROWS") or 1_000_000)
ROUNDS = 21
LIMIT = 1.5


def main():
    logging.disable(logging.WARNING)  # of the failures that the history is meant to have
    with rig.database(), Shop() as shop, ScriptedModel() as model, ExitStack() as stack:
        from tests.bench import history
        from tests.world import World

        with World() as world:
            standing = history.set_up(world, shop, model)
            shared = history.rows_now()
            history.run_originals(world, shop, model, standing)
        ledgers = []
        for size in SIZES:
            started = time.perf_counter()
            with connection.cursor() as cursor:
                cursor.execute(f"CREATE DATABASE operations_{size} TEMPLATE capyweb")
            with (ledger := Ledger(f"operations_{size}")).in_use():
                history.multiply(shared, copies=size // history.OPERATIONS)
                history.list_all()
                history.add_up_all()
            ledgers.append(ledger)
            print(f"{size:,} operations took {time.perf_counter() - started:.0f} s to fill.", flush=True)
        for ledger in ledgers:
            with ledger.in_use():
                ledger.open(stack, shop)
        sys.exit(measure(ledgers))


class Ledger:
    def __init__(self, name):
        self._connection = type(connections["default"])(connection.settings_dict | {"NAME": name})

    @contextmanager
    def in_use(self):
        usual, connections["default"] = connections["default"], self._connection
        try:
            yield self
        finally:
            connections["default"] = usual

    def open(self, stack, shop):
        """Adds the open work. The last of it is newer than the listings, as on an instance that is in use."""
        from ledger.sealing import sealer
        from recovery.reports.listing import following
        from recovery.reports.outcomes import totals
        from tests.world import World

        with mock.patch("tests.world._empty_the_database"):
            world = stack.enter_context(World())
        for number in range(10):
            world.run(destination="mail", grant=terms("mail", ask_first=True), goal=f"Thank Mr Ångström {number}")
            shop.plan(lost_answer())
            world.run(order(), order(), destination="mail")
        sealer.catch_up()
        following.catch_up()
        totals.catch_up()
        for _ in range(3):
            world.begin(world.submit(destination="crm"))
        for _ in range(5):
            world.submit(destination="crm")
        self.sign_in(world)

    def sign_in(self, world):
        from ledger.models import Grant, Operation, Task
        from recovery.engine.questions.models import Question

        self.owner, self.agent = world.browser(), world.api("agent")
        self.owner.defaults |= world.api().defaults
        newest = Task.objects.order_by("-created_at")
        self.names = {
            "deep": newest[Task.objects.count() * 9 // 10].id,
            "task": newest.filter(status="completed", steps__position=9)[200].id,
            "unknown": newest.filter(status="stopped", operations__state="unknown")[50].id,
            "model": newest.filter(status="completed", plan__isnull=False)[50].id,
            "reminder": newest.filter(status="completed", grant__standing=True)[50].id,
            "key": Operation.objects.order_by("-created_at")[9000].key,
            "grant": Grant.objects.get(standing=True).id,
            "question": Question.objects.filter(closed_at=None).latest("asked_at").id,
        }

    def get(self, url):
        """Returns the number of tasks that the page shows."""
        client, url = (self.agent, url.removeprefix("agent ")) if url.startswith("agent ") else (self.owner, url)
        response = client.get(url.format(**self.names))
        assert response.status_code == 200, (url, response.status_code)
        return response.text.count('class="row" href="/tasks/')

    def sweep(self):
        """Returns the number of jobs that it published."""
        from recovery.jobs import sweeper
        from recovery.runtime import broker

        sweeper.sweep()
        published = broker.client().llen("agent") + broker.client().llen("recovery")
        broker.client().flushall()
        return published


def bounded():
    from ledger.models import State, Status
    from tests.bench.history import REGULAR

    return {
        "Inbox": "/",
        "Task list": "/tasks",
        **{f"state={state}": f"/tasks?state={state}" for state in State.values},
        **{f"status={status}": f"/tasks?status={status}" for status in Status.values},
        "A status and a state": "/tasks?status=failed&state=recorded",
        "A status and a state that none has": "/tasks?status=completed&state=unknown",
        "A page nine tenths down": "/tasks?before={deep}",
        "The same with a state": "/tasks?before={deep}&state=recorded",
        "Search: a rare word": "/tasks?q=ÅNGSTRÖM",
        "Search: an invoice's number": "/tasks?q=1996395",
        "Search: a common word": "/tasks?q=invoice",
        "Search: a common word, far down": "/tasks?q=invoice&before={deep}",
        "Search: a common word and a state": "/tasks?q=remind&state=unknown",
        "Search: a key": "/tasks?q={key}",
        "Search: a recipient": f"/tasks?q={REGULAR}",
        "Search: a destination": "/tasks?q=billing",
        "Search: nothing found": "/tasks?q=zeppelin",
        "Task of ten steps": "/tasks/{task}",
        "Task that stays unknown": "/tasks/{unknown}",
        "Task under a standing grant": "/tasks/{reminder}",
        "Task of a model": "/tasks/{model}",
        "Outcomes": "/outcomes",
    }


# These have no bound. The searches are those that are known to take longer in a longer history.
OTHERS = """
    /tasks?q=oscar.berg2@ /tasks?q=invoice+remind /tasks?q=invoice&state=unknown /tasks?q=qz
    /questions/{question} /tasks/{task}/checkpoint /tasks/{task}/receipt /tasks/{model}/turns /tasks/new
    /grants /grants/{grant} /outcomes/failures /outcomes/skills /outcomes/prices /outcomes/routing
    /books /books/audit-trail /books/reconciliation /books/reconciliation/findings
    /settings/health /settings/destinations /settings/models /settings/notifications /settings/people
    /api/v1/tasks /api/v1/tasks?status=waiting /api/v1/tasks?status=failed&before={deep} /api/v1/tasks/{task}
    /api/v1/findings /api/v1/grants/{grant} /metrics
"""


def measure(ledgers):
    """Says whether any bound fails."""
    import capyweb.celery  # noqa: F401

    print(f"{'':46}{f'{SIZES[0]:,}':>11}{f'{SIZES[1]:,}':>11}  Ratio    Queries       Rows")
    holds = [compare(name, ledgers, Ledger.get, url) for name, url in bounded().items()]
    holds.append(compare("Sweep", ledgers, Ledger.sweep))
    print("Without a bound:")
    for url in [*OTHERS.split(), "agent /api/v1/tasks"]:
        compare(url, ledgers, Ledger.get, url, rounds=1)
    print(f"{sum(holds)} of {len(holds)} take at most {LIMIT} times as long, with the same queries and rows.")
    return not all(holds)


def compare(name, ledgers, act, *arguments, rounds=ROUNDS):
    def once(ledger):
        queries = []
        with ledger.in_use(), connection.execute_wrapper(lambda run, *given: queries.append(1) or run(*given)):
            started = time.perf_counter()
            rows = act(ledger, *arguments)
            return time.perf_counter() - started, len(queries), rows

    turns = [[once(ledger) for ledger in ledgers] for _ in range(rounds + 1)][1:]  # the first warms the caches
    small, large = (statistics.median(seconds for seconds, *_ in each) for each in zip(*turns, strict=True))
    (_, *in_small), (_, *in_large) = turns[-1]
    holds = large / small <= LIMIT and in_small == in_large
    figures = "".join(f"{f'{a}, {b}':>11}" for a, b in zip(in_small, in_large, strict=True))
    mark = "" if holds or rounds == 1 else "  FAILS"
    print(f"{name:46}{small * 1e3:8.1f} ms{large * 1e3:8.1f} ms{large / small:7.2f}{figures}{mark}", flush=True)
    return holds


if __name__ == "__main__":
    main()
