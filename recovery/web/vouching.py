"""An owner's word on a result that nobody asked them about: that it is right, or that it is wrong."""

from uuid import UUID

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.urls import reverse

from ledger.errors import Rejected
from ledger.inputs import MAX_PROSE
from ledger.models import Operation, Outcome, State
from ledger.models.operations import BULKY
from recovery.engine.questions import asking, deciding, follow_up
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


@owner_form
def confirm_answer(request: Request, operation_id: UUID) -> HttpResponse:
    operation = Operation.objects.defer(*BULKY).get(id=operation_id)
    form, back = NoteForm(request.POST or None), reverse("task", args=[operation.task_id])
    if form.is_valid():
        try:
            deciding.confirm_answer(operation_id=operation_id, note=form.cleaned_data["note"], by=request.user)
        except Rejected as error:
            show_rejection(form, error)
        else:
            messages.success(request, "It is recorded as done, on your word.")
            return go_to(request, back)
    lead = f"{_what(operation)}. The destination said yes, and nobody has checked, so the books list it as in doubt."
    return single_form(request, form, "Confirm it", submit="It happened", back=(back, "This task"), lead=lead)


@owner_form
def dispute(request: Request, operation_id: UUID) -> HttpResponse:
    operation = Operation.objects.defer(*BULKY).get(id=operation_id)
    form, back = NoteForm(request.POST or None), reverse("task", args=[operation.task_id])
    if form.is_valid():
        try:
            follow_up.dispute(operation_id=operation_id, note=form.cleaned_data["note"], by=request.user)
        except Rejected as error:
            show_rejection(form, error)
        else:
            messages.success(request, "It no longer counts as settled. Nothing has been sent.")
            asked = asking.open_question(operation)
            return go_to(request, reverse("question", args=[asked.id]) if asked else back)
    is_reversed = operation.outcome == Outcome.REVERSED
    is_booked = operation.money and operation.state == State.CONFIRMED and not is_reversed
    lead = [
        f"{_what(operation)}. It is recorded as {'undone' if is_reversed else 'done'}.",
        "If you say that this is wrong, it is in doubt again, and you are asked what to do. Nothing is sent.",
        "The books get an entry that takes the money back out." if is_booked else "",
    ]
    title, submit = "This is wrong", "Put it in doubt"
    return single_form(request, form, title, submit=submit, back=(back, "This task"), lead=" ".join(lead).strip())


def _what(operation: Operation) -> str:
    return ": ".join(map(str, filter(None, [operation.summary, operation.money])))
