"""The order of things when a task is about to fail: a recovery step, else the rescuer, else the failure stands."""

from collections import Counter
from datetime import datetime, timedelta

from django.db import models
from django.db.models import Q

from ledger import events
from ledger.grants import coverage
from ledger.models import Change, State, Task
from recovery.agent import interruptions
from recovery.agent.dialogue import plans
from recovery.agent.dialogue.models import Plan
from recovery.agent.escalation import declared, rescues, routing
from recovery.agent.escalation.declared import RecoveryStep, Rescuer
from recovery.agent.escalation.models import Remedy
from recovery.agent.models import Fault


class Declined(models.TextChoices):
    """Why a task's rescuer was not called."""

    PERSON = (
        "person",
        "an action was denied or its outcome is unknown, or the grant is not in force. That needs a person",
    )
    RULE = "rule", "a routing rule says not to call it for this kind of trouble"
    SPENT = "spent", "it has reached its limits"
    OFF = "off", "it is switched off"


def climb(task: Task, fault: Fault, reason: str, now: datetime) -> bool:
    """Takes a locked task with no open operation. True if it goes on, and has been set to wake."""
    plan = Plan.objects.get(task=task)
    escalation = declared.of(plan)
    if escalation is None:
        return False
    if plan.rescue_id and fault != Fault.DEPENDENCY:
        rescues.end(task, plan, now, cut_short=reason)
        return True
    # Whatever is mended, the routine model has to finish the work, and nothing here gives it more than its limits.
    if plans.limit_reached(plan, prompt_tokens=0):
        return False
    used = Counter(task.repairs.values_list("position", flat=True))
    for position, step in enumerate(escalation.steps):
        if fault in step.faults and used[position] < step.times:
            interruptions.note(task, fault, reason, now, as_of=now)
            _repair(task, plan, position, step, fault, now)
            return True
    if escalation.rescuer is None or fault not in routing.FAULTS:
        return False
    rule = routing.in_force(escalation.task_class, fault)
    if declined := _declined(task, plan, escalation.rescuer, rule, now):
        events.record("rescue.declined", task, fault=fault, because=declined, rule_version=rule.version)
        return False
    interruptions.note(task, fault, reason, now, as_of=now)
    rescues.begin(task, plan, fault, reason, rule.version, now)
    return True


def _repair(task: Task, plan: Plan, position: int, step: RecoveryStep, fault: Fault, now: datetime) -> None:
    """There is nothing to do for `fetch` but to say so: after any interruption, the next pass fetches the sources."""
    task.repairs.create(position=position, remedy=step.do, fault=fault, at=now)
    events.record("recovery.step", task, step=position + 1, remedy=step.do, fault=fault)
    advice = plan.advice
    if step.do == Remedy.TELL:
        advice = f"The work has gone wrong. An instruction for that came with the task: {step.text}"
    elif step.do == Remedy.FETCH and fault != Fault.DEPENDENCY:
        advice = "The work has gone wrong, so the sources have been fetched again. Read them, and try again."
    plans.start_afresh(plan, advice=advice, at=now + timedelta(seconds=step.seconds))


def _declined(task: Task, plan: Plan, rescuer: Rescuer, rule: routing.InForce, now: datetime) -> Declined | None:
    grant = coverage.base_version(task.grant)
    if grant.change != Change.ISSUED or coverage.terms_of(grant).expires_at <= now:
        return Declined.PERSON
    if task.operations.filter(Q(denied=True) | Q(state=State.UNKNOWN)).exists():
        return Declined.PERSON
    if not rule.escalate:
        return Declined.RULE
    if task.rescues.count() >= rescuer.times or plans.left(plan, for_rescuer=True).is_spent:
        return Declined.SPENT
    if plan.rescuer and not plan.rescuer.is_on:
        return Declined.OFF
    return None
