"""An owner's word on a result that nobody asked them about: that it is right, or that it is wrong."""

from collections.abc import Callable
from functools import partial
from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.urls import reverse

from ledger.errors import Rejected
from ledger.inputs import MAX_PROSE
from ledger.models import Operation, Outcome, State
from ledger.models.operations import BULKY
from recovery.agent.forecast import forecasting
from recovery.engine.questions import asking, deciding, follow_up
from recovery.web import forecasts, sentences
from recovery.web.access import Request, owner_form
from recovery.web.forms.base import Section, SectionedForm
from recovery.web.rendering import go_to, show_rejection, single_form


class NoteForm(SectionedForm):
    layout = (Section("", ("note",)),)

    note = forms.CharField(
        label="How you know",
        max_length=MAX_PROSE,
        widget=forms.Textarea({"rows": 2, "dir": "auto"}),
        help_text="Such as the line of your bank statement. The accountant sees this.",
    )
    forecast = forms.CharField(required=False, widget=forms.HiddenInput)


@owner_form
def confirm_answer(request: Request, operation_id: UUID) -> HttpResponse:
    operation = Operation.objects.defer(*BULKY).get(id=operation_id)
    form, back = NoteForm(request.POST or None), reverse("task", args=[operation.task_id])
    follows = _carry_out(request, form, partial(deciding.confirm_answer, operation_id=operation_id, by=request.user))
    if follows is None:
        messages.success(request, "It is recorded as done, on your word.")
        return go_to(request, back)
    said = f"{operation.destination.label} said yes, and nobody has checked, so the books list it as in doubt."
    lead = f"{sentences.things([operation])[operation_id]}. {said} {follows}"
    return single_form(request, form, "Confirm it", submit="It happened", back=(back, "This task"), lead=lead)


@owner_form
def dispute(request: Request, operation_id: UUID) -> HttpResponse:
    operation = Operation.objects.defer(*BULKY).get(id=operation_id)
    form, back = NoteForm(request.POST or None), reverse("task", args=[operation.task_id])
    follows = _carry_out(request, form, partial(follow_up.dispute, operation_id=operation_id, by=request.user))
    if follows is None:
        messages.success(request, "It no longer counts as settled. It has not been sent again.")
        asked = asking.open_question(operation)
        return go_to(request, reverse("question", args=[asked.id]) if asked else back)
    is_reversed = operation.outcome == Outcome.REVERSED
    is_booked = operation.money and operation.state == State.CONFIRMED and not is_reversed
    lead = [
        f"{sentences.things([operation])[operation_id]}. It is recorded as {'undone' if is_reversed else 'done'}.",
        f"If you say that this is wrong, it is in doubt again, and you are asked what to do. {follows}",
        "The books get an entry that takes the money back out." if is_booked else "",
    ]
    title, submit = "This is wrong", "Put it in doubt"
    return single_form(request, form, title, submit=submit, back=(back, "This task"), lead=" ".join(lead).strip())


def _carry_out(request: Request, form: NoteForm, service: Callable[..., None]) -> str | None:
    """None if it has been done. Otherwise the form is to be shown, and this says what it would let go."""
    if form.is_valid():
        try:
            return forecasting.carry_out(
                partial(service, note=form.cleaned_data["note"]), shown=forecasts.shown(request)
            )
        except forecasting.Unannounced as error:
            form.add_error(None, f"{forecasts.CHANGED} {forecasts.sentence(error.forecast)}")
            form.data = {**request.POST.dict(), "forecast": error.forecast.digest}
        except Rejected as error:
            show_rejection(form, error)
    forecast = forecasting.of(partial(service, note="A reason."))
    form.initial["forecast"] = forecast.digest
    return forecasts.sentence(forecast)
