"""Refusing a check that its task could never pass.

A grant's resources, limits and expiry are no bar, since an owner can authorize an operation beyond them.
"""

from collections.abc import Iterable, Sequence

from ledger import destinations as stored
from ledger.errors import Invalid, inside
from ledger.grants import coverage, resources
from ledger.models import Destination, Task
from recovery.agent.checks import NewCheck, names_any
from recovery.engine import destinations, grant_flaws

_MAX_COMPARISONS = 4 * resources.MAX_COMPARISONS  # for all of a task's checks and steps


def require_of_model(task: Task, declared: Sequence[NewCheck]) -> None:
    """A model has a tool only for each action that its grant names, and no later version of a grant names more."""
    allow = coverage.terms_of(coverage.base_version(task.grant)).allow
    for position, check in enumerate(declared):
        if check.destination:
            with inside(str(position)):
                _require_tool(check, [each.action for each in allow if each.destination == check.destination])


def require_of_steps(task: Task, declared: Sequence[NewCheck]) -> None:
    """Once the steps are stored."""
    if not declared:
        return
    steps = list(task.steps.values_list("operation__destination__name", "operation__resources"))
    budget = resources.Budget(_MAX_COMPARISONS)
    for position, check in enumerate(declared):
        there = [reached for name, reached in steps if name == check.destination]
        with inside(str(position)):
            try:
                found = sum(names_any(check, reached, budget) for reached in there)
            except resources.TooIntricate:
                cure = "Use fewer checks or simpler patterns, or split the task"
                raise Invalid(f"takes too long to match against the steps. {cure}", field="resource") from None
            if not there:
                raise _never(f"no step goes through {check.destination}", "destination")
            if not found:
                raise _never(f"no step through {check.destination} is for {check.resource}", "resource")
            if found < check.count:
                raise _never(f"only {found} of the steps can count towards it", "count")


def can_carry(destination: Destination, actions: Iterable[str]) -> bool:
    """A connector that takes artifacts says so in the tool that it offers to a model which has them."""
    connector = destinations.current(destination)[1]
    return not connector.sent_by_agent and any(connector.tool(each) != connector.plain_tool(each) for each in actions)


def _require_tool(check: NewCheck, actions: list[str]) -> None:
    destination = stored.named(check.destination)
    version = stored.current_version(destination)
    if actions and all(destinations.action(version, each).reads for each in actions):
        raise _never(f"the grant allows only reads through {destination.name}", "destination")
    if not actions:
        raise _never(f"the grant allows no action through {destination.name}", "destination")
    if destinations.is_sent_by_agent(destination):
        raise _never(f"only an outside agent can act through {destination.name}", "destination")
    if check.carrying and not can_carry(destination, actions):
        raise _never(f"an action through {destination.name} cannot carry a file", "carrying")
    if why := grant_flaws.why_unmatched(version, check.resource):
        raise _never(why, "resource")


def _never(why: str, field: str) -> Invalid:
    return Invalid(f"can never be met: {why}", field=field)
