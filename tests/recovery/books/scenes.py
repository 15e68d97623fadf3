"""Comparisons and findings, for a `World`."""

from ledger import destinations
from recovery.books import claims, findings, running, schedules
from recovery.books.models import Comparison, Finding
from tests.servers.shop import payment, terms
from tests.world import operation

GRANT = terms(max_amount={"USD": "1000"})


def pay(world, amount="100.00"):
    return operation(world.run(payment(amount), grant=GRANT))


def finish(world):
    """Runs the jobs that the sweeper would publish, until the comparisons that are due have ended."""
    for _ in range(100):
        if due := claims.due(world.now()):
            running.step(due[0])
        elif Comparison.objects.exclude(due_at=None).exclude(stage="waiting").exists():
            world.wait(seconds=31)
        else:
            return Comparison.objects.filter(due_at=None).latest("ended_at")
    raise AssertionError("the comparison never ends")


def request(world, name="shop"):
    world.skip(minutes=10)
    schedules.compare_now(destination=destinations.named(name), by=world.owner)
    return claims.due(world.now())[0]


def compare(world, name="shop"):
    request(world, name)
    return finish(world)


def found():
    return sorted(f"{kind} {standing}" for kind, standing in Finding.objects.values_list("kind", "standing"))


def explain(world, kind):
    explanation = findings.Explanation(reason="I know of it")
    findings.explain_all(explanation, findings=Finding.objects.filter(kind=kind), by=world.owner)
