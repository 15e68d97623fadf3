"""An owner's buttons. Each does one thing, and goes back to the page that it was on."""

from collections.abc import Callable
from functools import partial
from uuid import UUID

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect
from django.utils.http import url_has_allowed_host_and_scheme

from ledger import inputs
from ledger.errors import Rejected
from ledger.inputs import MAX_PROSE
from recovery.agent import control, corrections
from recovery.agent.skills import cache
from recovery.engine import grants
from recovery.engine.questions import follow_up
from recovery.web.access import Request, action

_KEPT_NOTE = "kept_note"


def kept_note(request: Request) -> str:
    """What had been typed on this page when one of its other buttons was pressed."""
    return "" if request.htmx else str(request.session.pop(_KEPT_NOTE, {}).get(request.get_full_path(), ""))


def button(service: Callable[..., object], done: str, *, then: str = "") -> Callable[..., HttpResponse]:
    """A view that calls `service` with the ids in its URL. `then` names a page to go to, in place of going back."""

    @action
    def view(request: Request, /, **ids: object) -> HttpResponse:
        try:
            service(**ids, by=request.user)
        except Rejected as error:
            messages.error(request, str(error))
        else:
            messages.success(request, done)
        return redirect(then) if then else _back(request, keep_note=True)

    return view


def _back(request: Request, *, keep_note: bool) -> HttpResponse:
    back = request.POST.get("next", "")
    back = back if back.startswith("/") and url_has_allowed_host_and_scheme(back, None) else "/"
    return go_on(request, back) if keep_note else redirect(back)


def go_on(request: Request, url: str) -> HttpResponse:
    """Takes any half-typed note along."""
    if note := request.POST.get("note"):
        request.session[_KEPT_NOTE] = {url: note[:MAX_PROSE]}
    return redirect(url)


@action
def correct(request: Request, task_id: UUID) -> HttpResponse:
    try:
        text = inputs.parse(corrections.NewCorrection, {"text": request.POST.get("note", "").replace("\r\n", "\n")})
        corrections.add(text, task_id=task_id, by=request.user)
    except Rejected as error:
        messages.error(request, f"Your correction was not added: {error.message.removesuffix('.')}.")
        return _back(request, keep_note=True)
    messages.success(request, "The model gets your correction with its next turn.")
    return _back(request, keep_note=False)


stop = button(control.stop, "The task is stopped. Anything already on its way is still followed up.")
resume = button(control.resume, "The task goes on.")
revoke = button(grants.revoke, "The grant is revoked. Nothing more is sent under it.")
pause_sending = button(partial(control.set_paused, paused=True), "All sending is paused.")
resume_sending = button(partial(control.set_paused, paused=False), "Sending goes on.")
check_again = button(follow_up.check_again, "Checking again. The answer will appear here.")
reopen = button(follow_up.reopen, "The denial is taken back.")
acknowledge = button(follow_up.acknowledge_alarm, "The alarm is acknowledged. It stays in the task's timeline.")
retire_skill = button(cache.retire, "The skill is retired. What it has already written stays.")
remind = button(follow_up.remind_tomorrow, "It will be back at the top of the inbox in 24 hours.")
