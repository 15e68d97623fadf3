"""A task's events as sentences."""

from dataclasses import dataclass
from datetime import datetime

from django.db.models import Q, TextChoices

from ledger.models import Alarm, Event, Task
from recovery.agent.escalation.ladder import Declined
from recovery.agent.escalation.models import Contribution, Remedy
from recovery.agent.models import Fault
from recovery.engine.questions.models import Choice, Reason

LENGTH = 500

# Filled in from the event's data. One that is missing here is shown by its name.
_SENTENCES = {
    "task.submitted": "{actor} submitted the task.",
    "task.taken_over": "The process that ran it was gone or had stopped responding, and another took over.",
    "task.parked": "Parked: it lost its worker {takeovers} times in a row.",
    "task.resumed": "The task goes on.",
    "task.completed": "Completed.",
    "task.failed": "Failed. {reason}",
    "task.stopped": "Stopped. {reason}",
    "grant.requested": "{actor} asked for the grant.",
    "grant.issued": "{actor} issued version {version} of the grant.",
    "grant.authorized": "{actor} authorized one operation beyond the grant.",
    "grant.revoked": "{actor} revoked the grant.",
    "operation.corrected": "It was prepared again, before anything had been sent.",
    "operation.handed_over": "Another task took this over, since it had not started.",
    "operation.linked": "Another task called for the same operation.",
    "operation.cleared": "Established by the {cleared_by}: it did not happen.",
    "operation.contradicted": "The destination's records disagree with its answer.",
    "operation.disputed": "{actor} said that this result is wrong. {note}",
    "operation.reopened": "{actor} took the denial back.",
    "operation.withdrawn": "The model took it back, before anything had been sent.",
    "operation.proposed_again": "The model called for it again.",
    "attempt.began": "Attempt {attempt} began, under version {grant_version} of the grant.",
    "operation.unseen": "Capyweb was restored from a backup, and has no record of what became of this afterwards.",
    "attempt.assumed": "It may have been sent after the backup was made. Attempt {attempt} stands for that.",
    "attempt.original_stopped": "Sending was resumed, so the Capyweb that was backed up counts as stopped.",
    "attempt.left_out": "{summary}",
    "attempt.sender_stopped": "The worker of attempt {attempt} is gone, and can send nothing more.",
    "attempt.still_running": "The agent turned out to be still at work on attempt {attempt}.",
    "evidence.answer": "Attempt {attempt}: {summary}",
    "evidence.takeover": "Attempt {attempt}: {summary}",
    "evidence.baseline": "{summary}",
    "evidence.lookup": "Checked: {summary}",
    "evidence.webhook": "The destination reported: {summary}",
    "question.asked": "Asked a person. {reason}",
    "question.withdrawn": "The question was withdrawn. {because}",
    "question.decided": "{actor} {decision}. {note}",
    "decision.withdrawn": "The decision was withdrawn before it was used. {because}",
    "source.named": "{actor} named {path} at {destination} as the source {source}.",
    "source.stored": "Version {version} of the source {source} was stored.",
    "source.failed": "The source {source} could not be fetched.",
    "recipients.stored": "{actor} named the recipients.",
    "artifact.written": "Version {version} of {artifact} was written.",
    "correction.added": "{actor} added correction {number}.",
    "correction.dropped": "Correction {number} was dropped, before it had reached the model.",
    "model.replied": "The model took turn {turn}.",
    "model.failed": "{summary}",
    "recovery.step": "{fault}. Recovery step {step}: {remedy}.",
    "rescue.began": "{fault}. The rescuer was handed the task.",
    "rescue.ended": "The rescuer gave the task back. {contribution}.",
    "rescue.declined": "The rescuer was not called: {because}.",
    "time.corrected": "{actor} corrected the time spent on a question to {seconds} seconds.",
    "skill.found": "A skill for {problem} was found, so no model is asked for one.",
    "skill.missed": "There is no skill for {problem} yet.",
    "skill.ran": "The skill {problem} ran on {input}.",
    "skill.failed": "The skill {problem} failed on {input}. {pattern}.",
    "program.verified": "A program for {problem} passed every case.",
    "program.rejected": "A program for {problem} was rejected. {pattern}.",
    "check.passed": "A program accepted version {version} of {artifact}.",
    "check.failed": "A program did not accept version {version} of {artifact}.",
    "alarm.raised": "Alarm: {alarm}.",
    "alarm.acknowledged": "{actor} acknowledged the alarm.",
}
# By event, the parts of its data that are shown by their label.
_LABELLED: dict[str, dict[str, type[TextChoices]]] = {
    "question.asked": {"reason": Reason},
    "question.decided": {"decision": Choice},
    "alarm.raised": {"alarm": Alarm},
    "recovery.step": {"fault": Fault, "remedy": Remedy},
    "rescue.began": {"fault": Fault},
    "rescue.ended": {"contribution": Contribution},
    "rescue.declined": {"because": Declined},
}
_SAID_ELSEWHERE = ("operation.proposed", "operation.denied", "evidence.person", "money.moved")


@dataclass
class Line:
    at: datetime
    text: str
    step: int | None
    times: int = 1


def lines(task: Task, positions: dict[object, int]) -> list[Line]:
    """The latest `LENGTH` events, oldest first, with repeats folded. `positions` numbers the task's operations."""
    about = Q(task=task) | Q(operation__in=list(positions)) | Q(grant=task.grant_id)
    found: list[Line] = []
    for event in reversed(Event.objects.filter(about).exclude(name__in=_SAID_ELSEWHERE).order_by("-id")[:LENGTH]):
        line = Line(event.at, _sentence(event), positions.get(event.operation_id))
        if found and (found[-1].text, found[-1].step) == (line.text, line.step):
            line.times += found.pop().times
        found.append(line)
    return found


def _sentence(event: Event) -> str:
    data = event.data | {"actor": event.actor}
    data |= {name: labels(data[name]).label for name, labels in _LABELLED.get(event.name, {}).items()}
    return _SENTENCES.get(event.name, event.name).format_map(data).strip()
