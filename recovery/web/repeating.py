"""The link that a wrapped tool's "already done" carries, at which an owner can have it done a second time."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.urls import reverse

from ledger.errors import Rejected
from ledger.models import Operation, Outcome
from recovery.agent.outside import wrapped
from recovery.engine import destinations
from recovery.engine.questions import asking
from recovery.engine.twins import identities
from recovery.web.access import Request, owner_form
from recovery.web.forms.base import SectionedForm
from recovery.web.rendering import go_to, show_rejection, single_form


class _Confirmation(SectionedForm):
    asked = forms.BooleanField(initial=True, widget=forms.HiddenInput)


@owner_form
def again(request: Request, operation_id: UUID) -> HttpResponse:
    operation = Operation.objects.select_related("destination", "task__submitted_by").get(id=operation_id)
    if not destinations.is_sent_by_agent(operation.destination):
        raise Http404
    agent, back = operation.task.submitted_by.name, reverse("task", args=[operation.task_id])
    if operation.outcome != Outcome.APPLIED:
        messages.info(request, "It does not count as done, so there is nothing to repeat.")
        return go_to(request, back)
    if (identity := identities.of(operation)) and identity.is_safe_to_repeat:
        messages.info(request, f"Doing it twice does no harm, so {agent} need only ask for it again.")
        return go_to(request, back)
    form = _Confirmation(request.POST or None)
    if form.is_valid():
        try:
            second = Operation.objects.get(id=wrapped.ask_for_a_second(operation))
        except Rejected as error:
            show_rejection(form, error)
        else:
            asked = asking.open_question(second)
            page = reverse("question", args=[asked.id]) if asked else reverse("task", args=[second.task_id])
            return go_to(request, page)
    lead = (
        f"{operation.title}. This was done, and when {agent} asked for exactly the same again, it was not repeated. "
        f"The next page shows what a second one would do. If you allow that, it runs when {agent} next asks for it."
    )
    return single_form(request, form, "Do it a second time?", submit="Show me", back=(back, "The first"), lead=lead)
