"""The web process makes the first attempt for a caller who waits, which saves the way through the queue.

The rules are those of any attempt. But this process has just made the rows, so it need not read them: Propose shares
its commit with Begin, and the end of the task shares one with Record.
"""

import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from datetime import datetime
from uuid import UUID

from django.conf import settings

from ledger import logs, tasks, writes
from ledger.models import Destination, Operation, Price
from ledger.tasks import Claim, Superseded
from recovery.agent import loop, releasing, takeover
from recovery.agent.outside.details import Details
from recovery.agent.outside.drafts import Draft
from recovery.agent.outside.progress import Holdups
from recovery.connectors.registry import KINDS
from recovery.engine.models import Step
from recovery.engine.operations import sending, snapshots
from recovery.runtime import runner, shares, stopping
from recovery.runtime.presence import NoPresence


def run(draft: Draft, *, on_begun: Callable[[UUID], None]) -> Details | bool:
    """Stores the draft and makes its first pass on this thread. Returns the details if that ended the task.

    False, with nothing stored, if it cannot be sent at once from here. Raises `IntegrityError` if the key is taken.
    """
    context = draft.context
    worker = identity(context.version.destination, draft.by.id)
    if not (worker and runner.current and draft.may_begin_at_once):
        return False
    claim = Claim(draft.task_id, worker, fence=1)
    with ExitStack() as stack:
        stack.enter_context(runner.current.job())
        try:
            stopping.check()  # only now would a drain wait for this job
            stack.enter_context(shares.agents.taken(draft.by.id))
            stack.enter_context(shares.sends.taken(context.version.destination_id))
        except (Superseded, shares.Busy):
            return False
        # A commit may go through although it raises an error, and would then leave this process holding the task.
        with takeover.giving_up_on_error(claim):
            first = _begin(draft, claim)
        if first:
            with runner.leaving_failure_to_the_sweeper(), takeover.giving_up_on_error(claim):
                on_begun(draft.proposal.id)
                return _carry_on(*first, claim, context.worker_price) or True
        return bool(first)


def _begin(draft: Draft, claim: Claim) -> tuple[Step, sending.Begun] | None:
    context = draft.context
    with writes.batched() as batch:
        step = draft.add()
        tasks.claim(step.task, worker=claim.worker)
    new = snapshots.of_new(step.operation, context.now, context.version, draft.grant_version)
    begun = sending.begin_new(new, batch, claim, since=context.asked_at)
    return (step, begun) if begun else None


def _carry_on(step: Step, begun: sending.Begun, claim: Claim, price: Price | None) -> Details | None:
    logs.concern(task=step.task_id, operation=step.operation_id)
    started, operation = time.monotonic(), None

    def end_task(answered: Operation, now: datetime) -> None:
        if answered.rests_on_its_answer:
            step.operation = answered
            releasing.release_answered(step, now, seconds=time.monotonic() - started, price=price)

    with loop.ending_early(claim):
        operation = sending.carry_on(begun, claim, with_answer=end_task)
    if operation and operation.task.worker is None:
        return Details(operation, operation.all_evidence[-1], Holdups(None, False))
    releasing.release(claim, seconds=time.monotonic() - started, is_through=bool(operation))
    return None


def identity(destination: Destination, agent_id: int) -> int | None:
    """That of this process, if it may send to the destination and has room to."""
    kind, here = KINDS[destination.kind], runner.current
    is_reachable = settings.WEB_SENDS and not (kind.sent_by_agent or kind.needs_workers_disk)
    has_room = shares.sends.has_room(destination.id) and shares.agents.has_room(agent_id)
    if is_reachable and has_room and here and not here.is_full and not stopping.is_asked():
        with suppress(NoPresence):
            return here.heartbeat.identity()
    return None
