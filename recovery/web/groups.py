"""The page for questions that have one cause."""

from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.http import HttpResponse
from django.shortcuts import redirect

from ledger import clock
from ledger.errors import Rejected
from ledger.grants.coverage import Gap
from ledger.models import State
from recovery.agent import flooding, reading
from recovery.engine.questions import follow_up, grouping
from recovery.engine.questions.grouping import Cause, Group
from recovery.engine.questions.models import Question
from recovery.engine.reconcile import situation
from recovery.reports.outcomes import minutes
from recovery.web import authority, content, rows, words
from recovery.web.access import Request, action, page
from recovery.web.questions import DecisionForm
from recovery.web.rendering import form_page

_PAGE_SIZE = 200  # each is decided in a transaction of its own, while the owner waits
_GAPS = {
    Gap.REVOKED: "was revoked",
    Gap.EXPIRED: "has expired",
    Gap.OPERATIONS: "is used up",
    Gap.AMOUNT: "has too little money left",
}


def title(group: Group, first: Question) -> str:
    """`first` is one of its questions, from `rows.detailed`."""
    many = f"{len(group.questions):,}"
    match group.cause:
        case Cause.REQUEST:
            return f"{first.task.grant.holder.name} asks for a grant: {first.task.goal[:160]}"
        case Cause.GRANT:
            return f"{many} actions wait for a grant that {words.listed([_GAPS[Gap(gap)] for gap in first.gaps])}"
        case Cause.NOT_SENT:
            return f"{many} actions could not be sent through {first.operation.destination.name}"
        case Cause.NO_ANSWER:
            return f"{many} actions through {first.operation.destination.name} are in doubt"
        case Cause.FLOOD:
            return f"{group.questions[0].task.submitted_by.name} asks for {many} actions that no grant covers"
        case None:
            return ""


@page
def group(request: Request, question_id: UUID) -> HttpResponse:
    """Not live: what is decided must be what was read. A question that has changed meanwhile is left alone."""
    with reading.snapshot():
        asked, now = Question.objects.get(id=question_id), clock.now()
        found = next((each for each in grouping.waiting(now) if asked in each.questions), None)
        if found is None or len(found.questions) == 1 or found.cause == Cause.REQUEST:
            return redirect("question", question_id)
        paging = Paginator(found.questions, _PAGE_SIZE).get_page(request.GET.get("page"))
        shown = rows.in_detail(list(paging))
        listed, heading = rows.of_questions(shown, request.user, now), title(found, shown[0])
        may_read = reading.may_read_arguments(request.user)
        overviews = content.overviews([each.operation for each in shown]) if may_read else {}
        seen = (situation.read(each.operation, now) for each in shown if each.operation.state != State.NOT_STARTED)
        context = {
            "title": heading,
            "paging": paging,
            "most_waiting": flooding.MOST_WAITING,
            "cause": found.cause,
            "rows": [(row, overviews.get(each.operation_id)) for row, each in zip(listed, shown, strict=True)],
            "money": words.total(question.operation for question in found.questions),
            "authority": authority.describe(shown[0].task.grant, request.user, now),
            "can_look_up": found.cause != Cause.NOT_SENT
            and any(each.facts.traits.can_look_up and each.facts.possible for each in seen),
            "question": asked,
        }
        return form_page(request, "pages/group.html", context, title=heading)


@action
def decide(request: Request, question_id: UUID) -> HttpResponse:
    form, ids = DecisionForm(request.POST), _ticked(request)
    if not form.is_valid() or not ids:
        messages.error(request, "Nothing was done. Tick at least one action, and keep the note to plain text.")
        return redirect("group", question_id)
    if form.cleaned_data["decision"] == "check":
        for operation_id in Question.objects.filter(id__in=ids).values_list("operation_id", flat=True):
            follow_up.check_again(operation_id=operation_id, by=request.user)
        messages.success(request, "Checking again. Whatever that settles will leave this list.")
        return redirect("home")
    try:
        choice, note = form.cleaned_data["decision"], form.cleaned_data["note"]
        decided = grouping.decide_each(question_ids=ids, choice=choice, note=note, by=request.user)
    except Rejected as error:
        messages.error(request, f"Nothing was done: that {error.field} {error.message}.")
        return redirect("group", question_id)
    minutes.note(decided, request.POST.get("seconds", ""))
    said = f"Your decision is recorded for {words.count(len(decided), 'action')}."
    if rest := len(ids) - len(decided):
        said += f" {words.count(rest, 'other')} had been settled or had changed. Any that still need you are below."
    messages.success(request, said)
    return redirect("home")


def _ticked(request: Request) -> set[UUID]:
    try:
        return set(map(UUID, request.POST.getlist("question")))
    except ValueError:
        return set()
