"""Steps that were all given with the task. Each runs once those that it comes after are done."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from django.db import transaction

from ledger import clock
from ledger.models import Layer, Operation, Outcome, State, Status, Task
from ledger.tasks import Claim
from recovery.agent import checks, control, history
from recovery.engine.models import Step


@dataclass(frozen=True)
class InTurn:
    """The step that is due, and those after it that wait for nothing but one another. Any number may be run."""

    steps: Iterator[Step]


def moves(claim: Claim) -> Iterator[InTurn | Step | None]:
    steps = history.all_steps(claim.task_id)
    goes_on = not Task.objects.get(id=claim.task_id).finished
    done: set[int] = set()
    for step in steps:
        runs = goes_on and step.operation.open and done.issuperset(step.after)
        if runs and step.operation.state == State.NOT_STARTED:
            yield InTurn(_in_turn(steps[step.position :], done))
        if runs and step.operation.open:
            yield step
        elif history.is_behind(step):
            history.catch_up([step], claim)
        if runs or (goes_on and _ends_task(step.operation)):
            goes_on = _goes_on_after(step, claim)
        if _is_done(step.operation):
            done.add(step.position)
        if runs and step.position in done and len(done) < len(steps):
            yield None
    if goes_on and len(done) == len(steps):
        _conclude(claim)


def _in_turn(steps: Sequence[Step], done: set[int]) -> Iterator[Step]:
    first = steps[0].position
    for step in steps:
        if not step.operation.open or not done.issuperset(each for each in step.after if each < first):
            return
        yield step


@transaction.atomic
def _goes_on_after(step: Step, claim: Claim) -> bool:
    task = claim.lock()
    if not task.finished and _ends_task(step.operation):
        operation = history.steps(task.id).get(id=step.id).operation  # a denial may just have been taken back
        if _ends_task(operation) and operation.denied:
            control.finish(task, Status.STOPPED, clock.now(), denied=operation)
        elif _ends_task(operation):
            how = f"{operation.outcome} by the destination" if operation.outcome else "withdrawn by another task"
            reason = f"It was {how}: {operation.summary}."
            control.finish(task, Status.FAILED, clock.now(), reason=reason, layer=Layer.DESTINATION)
    return not task.finished


@transaction.atomic
def _conclude(claim: Claim) -> None:
    task = claim.lock()
    # A late answer or lookup may have opened an operation again since its step was passed. That woke the task.
    if task.finished or task.steps.filter(operation__open=True).exists():
        return
    if failing := checks.failing(task):
        reason = f"A check fails. {failing[0]}"
        control.finish(task, Status.FAILED, clock.now(), reason=reason, layer=Layer.DESTINATION)
    else:
        control.finish(task, Status.COMPLETED, clock.now())


def _is_done(operation: Operation) -> bool:
    stands = operation.state == State.CONFIRMED or not operation.denied
    return not operation.open and operation.outcome == Outcome.APPLIED and stands


def _ends_task(operation: Operation) -> bool:
    return not operation.open and not _is_done(operation)
