"""A model's calls for actions. Each goes through Propose, under a key that the model has no say in."""

from dataclasses import dataclass, field
from datetime import datetime
from uuid import UUID

from django.db.models import Q, QuerySet

from ledger import exact_json, journal, proposals
from ledger.errors import Conflict, Invalid
from ledger.locks import lock_operations
from ledger.models import Destination, Operation, Outcome, State, Task
from ledger.models.operations import BULKY
from ledger.queries import compiled
from recovery import destinations
from recovery.agent import checks, history, premises
from recovery.agent.dialogue import results
from recovery.agent.dialogue.models import Plan, Turn
from recovery.agent.models import Premise, Step
from recovery.agent.premises import Picture
from recovery.agent.workspace import artifacts
from recovery.agent.workspace.models import ArtifactVersion
from recovery.connectors.base import Arguments
from recovery.operations import proposing
from recovery.questions import asking

MAX_OPEN = 50  # each may be a question, and a model in a loop must not bury the owner in them


@dataclass
class _Reader:
    """Hands a connector the artifacts that an action names, and keeps a list of them."""

    task: Task
    versions: list[ArtifactVersion] = field(default_factory=list)

    def __call__(self, name: str) -> str:
        version = artifacts.named(self.task.id, name)
        if failing := checks.failed_by(self.task, name):
            raise Conflict(f"{name} cannot be sent while it fails a check. Write it again first. {failing[0]}")
        self.versions.append(version)
        return version.text


@dataclass(frozen=True)
class Called:
    step: Step
    is_repeat: bool = False


def propose(task: Task, turn: Turn, destination: Destination, action: str, arguments: Arguments) -> Called:
    """Takes a locked task. Raises `Rejected`, in words for the model, and then needs its savepoint rolled back."""
    known = turn.known
    if task.corrections.count() > known.corrections:
        raise Conflict("The owner has added a correction since. Read it, and change your work to follow it.")
    connector, read = destinations.current(destination)[1], _Reader(task)
    arguments = connector.fill_in(action, arguments, read)
    if read.versions and turn.tool_calls.filter(name="write_artifact", failed=True).exists():
        raise Conflict("A write in the same reply failed, so this would carry the old text. Write it again first.")
    identity = exact_json.digest([destination.name, action, connector.identify(action, arguments)])
    digest = proposals.digest_of(action, arguments)

    step = _earlier_step(task, destination, identity, digest)
    if step and step.operation.digest == digest and not step.operation.withdrawn:
        return Called(step, is_repeat=True)
    if step and step.operation.digest != digest and not proposing.is_untouched(step.operation):
        raise Conflict(
            f"This is the same action as step {step.position + 1}, with other content, and that can no longer be "
            f"changed. Step {step.position + 1} stands as follows. {results.meaning(step.operation)}"
        )

    key = step.operation.key if step else _next_key(task, identity)
    proposal = proposing.prepare(destination=destination.name, key=key, action=action, arguments=arguments)
    operation = proposing.propose(task, proposal)
    if operation.task_id != task.id:
        raise Conflict("Another task has taken this action's key.")
    if operation.withdrawn:
        journal.set_withdrawn(operation, withdrawn=False)
    if task.unseen_since and not operation.attempts.exists():
        journal.note_unseen(Operation.objects.filter(id=operation.id), task.unseen_since)
    _require_room(task, operation, known)
    _keep_premise(operation, turn, identity, proposal.version.account, read.versions)
    checks.watch(task, [operation])
    return Called(_step_for(task, operation, step))


def withdraw(task: Task, number: int, now: datetime) -> None:
    """Takes a locked task."""
    step = task.steps.filter(position=number - 1).first()
    found = lock_operations(task, id=step.operation_id) if step else []
    if not found:
        raise Invalid("is not the number of one of this task's steps", field="step")
    (operation,) = found
    if operation.state != State.NOT_STARTED or operation.denied:
        raise Conflict(f"It is too late to withdraw it. {results.meaning(operation)}")
    if not operation.withdrawn:
        asking.withdraw(operation, "The model took the action back.", now, used_too=True)
        journal.set_withdrawn(operation, withdrawn=True)


def _earlier_step(task: Task, destination: Destination, identity: str, digest: str) -> Step | None:
    """The step that this call repeats or corrects.

    The very same content counts first, since new settings of the destination may identify it differently.
    """
    for latest, same in (_with_content, digest), (_with_identity, identity):
        step = latest.first(task.id, destination.id, same)
        if step and not _gives_way(step.operation, task, digest):
            return step
    return None


def _next_key(task: Task, identity: str) -> str:
    earlier = Premise.objects.filter(task=task, identity=identity).count()
    return f"{task.key}/{identity[:20]}" + (f"/{earlier + 1}" if earlier else "")


def _gives_way(earlier: Operation, task: Task, digest: str) -> bool:
    """One that ended with no effect gives way to other content. A refusal also gives way after a person's repair."""
    if earlier.effects or earlier.open:
        return False
    if earlier.digest != digest:
        return not (earlier.withdrawn and proposing.is_untouched(earlier))  # that one is simply corrected
    if earlier.outcome != Outcome.REFUSED or earlier.denied:
        return False
    repairs = [destinations.current(earlier.destination)[0].created_at, Plan.objects.get(task=task).resumed_at]
    return not earlier.attempts.filter(began_at__gte=max(filter(None, repairs))).exists()


def _require_room(task: Task, operation: Operation, known: Picture) -> None:
    if task.operations.filter(open=True).count() > MAX_OPEN:
        raise Conflict(f"{MAX_OPEN} actions are waiting already. Call again when you have news of them.")
    # The model wrote this after being told of those, so it is most likely one of them reworded. Left to wait as an
    # operation, it would go out the moment that a person confirmed the first.
    for other in task.operations.filter(state=State.UNKNOWN, created_at__lt=known.at).defer(*BULKY):
        if premises.are_similar(operation, other):
            raise Conflict(f"It could duplicate an earlier action. {other.summary}: {results.meaning(other)}")


def _keep_premise(
    operation: Operation, turn: Turn, identity: str, account: str, carried: list[ArtifactVersion]
) -> None:
    built_on = {*turn.known.built_on, *(tuple(pair) for version in carried for pair in version.built_on)}
    picture = turn.known.model_copy(update={"built_on": sorted(built_on)}).model_dump(mode="json")
    values = {"task_id": turn.task_id, "turn": turn.number, "picture": picture, "account": account}
    premise, _ = Premise.objects.update_or_create(
        operation=operation, defaults=values, create_defaults=values | {"identity": identity}
    )
    premise.carries.set(carried)


def _step_for(task: Task, operation: Operation, earlier: Step | None) -> Step:
    if earlier is None:
        last = task.steps.values_list("position", flat=True).last()
        return task.steps.create(position=0 if last is None else last + 1, operation=operation, after=[])
    earlier.tool_calls.update(step=None, result=exact_json.dumps({"message": "A later call has taken its place."}))
    earlier.operation = operation
    return earlier


@compiled
def _with_content(task_id: UUID, destination_id: int, digest: str) -> QuerySet[Step]:
    return _latest_step(task_id, destination_id, Q(operation__digest=digest))


@compiled
def _with_identity(task_id: UUID, destination_id: int, identity: str) -> QuerySet[Step]:
    return _latest_step(
        task_id, destination_id, Q(operation__premise__task=task_id, operation__premise__identity=identity)
    )


def _latest_step(task_id: UUID, destination_id: int, same: Q) -> QuerySet[Step]:
    return (
        history.steps(task_id)
        .filter(same, operation__task=task_id, operation__destination=destination_id)
        .reverse()[:1]
    )
