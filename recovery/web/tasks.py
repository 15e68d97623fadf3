"""A task's page: its authority, its steps with their stored results, and its timeline."""

from uuid import UUID

from django.core.paginator import Paginator
from django.db.models.functions import Length, Substr
from django.http import HttpResponse

from ledger import clock
from ledger.models import Evidence, Operation, Outcome, Task, WaitingFor
from recovery.agent import checkpoint, history, reading
from recovery.agent.dialogue import plans
from recovery.agent.workspace import staleness
from recovery.agent.workspace.models import ArtifactVersion
from recovery.engine.questions.models import Decision, Kind, Question
from recovery.engine.reconcile import situation
from recovery.runtime import presence
from recovery.web import actions, authority, choices, rows, timeline
from recovery.web.access import Request, page
from recovery.web.rendering import live_page

_BODY_BYTES_SHOWN = 4000  # the API has it whole
_STEPS_SHOWN = 50
_ARTIFACTS_SHOWN = 20  # the checkpoint has them all


@page
def task(request: Request, task_id: UUID) -> HttpResponse:
    with reading.snapshot():
        found = reading.tasks_for(request.user).get(id=task_id)
        authority.prefetch([found.grant])
        steps = list(history.steps(task_id).select_related("operation__destination"))
        operations = [step.operation for step in steps]
        running = presence.running_operations([operation.id for operation in operations])
        questions = {
            each.operation_id: each for each in Question.objects.filter(operation__in=operations, closed_at=None)
        }
        paging = Paginator(steps, _STEPS_SHOWN).get_page(request.GET.get("page"))
        pressing = [step for step in steps if step.operation_id in questions or step.operation.alarm]
        shown = [*(step for step in pressing[:_STEPS_SHOWN] if step not in paging), *paging]
        results = {step.id: step.result for step in shown if hasattr(step, "result")}
        retries = _retries([step.operation for step in shown])
        bodies = _bodies([result.evidence_id for result in results.values()]) if request.user.is_owner else {}
        lines = timeline.lines(found, {step.operation_id: step.position + 1 for step in steps})
        context = {
            "task": found,
            "state": reading.least_certain(operations) if operations else None,
            "first_question": min(questions.values(), key=lambda each: each.asked_at, default=None),
            "running": reading.is_only_running(operations, running),
            "shows_reversed": rows.shows_reversed(operations),
            "verified": reading.is_verified(found, operations),
            "authority": authority.describe(found.grant, request.user, clock.now()),
            "steps": [
                {
                    "number": step.position + 1,
                    "after": [position + 1 for position in step.after],
                    "operation": step.operation,
                    "running": step.operation_id in running,
                    "question": questions.get(step.operation_id),
                    "retry": retries.get(step.operation_id),
                    "result": (result := results.get(step.id)),
                    "body": result and bodies.get(result.evidence_id),
                }
                for step in shown
            ],
            "paging": paging,
            "done": sum(operation.outcome == Outcome.APPLIED for operation in operations),
            "point": checkpoint.build(found, clock.now(), latest=_ARTIFACTS_SHOWN),
            **(_model(found, request) if hasattr(found, "plan") else {}),
            "lines": lines,
            "lines_cut": sum(line.times for line in lines) == timeline.LENGTH,
        }
        return live_page(request, "pages/task.html", context, title=found.goal)


def _model(task: Task, request: Request) -> dict[str, object]:
    last, inputs = task.turns.last(), staleness.present(task.id)
    sent = ArtifactVersion.objects.filter(premises__task=task, premises__operation__effects__gt=0)
    return {
        "sent_stale": inputs.changes(pair for each in sent.values_list("built_on", flat=True) for pair in each),
        "plan": task.plan,
        "problems": task.problems.defer("declared"),
        "limits": plans.limits(task.plan),
        "model_error": plans.last_error(task.plan),
        "may_go_on": plans.may_go_on(task),
        "last_words": last.text if last and last.ends_work and reading.may_read_arguments(request.user) else "",
        "note": actions.kept_note(request),
    }


def _retries(operations: list[Operation]) -> dict[UUID, str]:
    """For those that a person has allowed to be sent again, when that will be."""
    allowed = Decision.objects.filter(
        question__operation__in=operations, question__kind=Kind.OUTCOME, used_at=None, withdrawn_because=""
    )
    waiting = allowed.filter(question__operation__waiting_for=WaitingFor.DESTINATION).select_related("by", "question")
    retries = {}
    for decision in waiting:
        goes_out = choices.when_it_goes(situation.read(decision.question.operation, clock.now()))
        retries[decision.question.operation_id] = f"{decision.by.name} allowed another attempt. It goes out {goes_out}."
    return retries


def _bodies(evidence_ids: list[int | None]) -> dict[int | None, str]:
    found = Evidence.objects.filter(id__in=list(filter(None, evidence_ids)))
    starts = found.values_list("id", Substr("body", 1, _BODY_BYTES_SHOWN), Length("body"))
    return {
        key: bytes(start).decode(errors="replace") + ("…" if size > _BODY_BYTES_SHOWN else "")
        for key, start, size in starts
    }
