"""Deactivating someone, and ending what they set up in the same step."""

from collections.abc import Collection

from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect

from ledger.access import passwords, people
from ledger.errors import Rejected
from ledger.models import Account
from recovery.agent import reading
from recovery.notify.models import Channel
from recovery.runtime import live
from recovery.web import words
from recovery.web.access import Request, owner_form
from recovery.web.accounts import leftovers
from recovery.web.accounts.leftovers import Leftover
from recovery.web.rendering import form_page


@owner_form
def deactivate(request: Request, account_id: int) -> HttpResponse:
    """For someone who is already deactivated, it offers what is left."""
    account = Account.objects.get(id=account_id)
    if account == request.user:
        messages.error(request, "You cannot deactivate yourself. Another owner can.")
        return redirect("people")
    if request.method == "POST":
        return _carry_out(request, account)
    with reading.snapshot():
        context = {
            "account": account,
            "own_tokens": account.tokens.filter(revoked_at=None).count(),
            "links": passwords.working_links().filter(made_by=account),
            "leftovers": leftovers.of(account, viewer=request.user),
        }
        title = f"Deactivate {account.name}" if account.is_active else f"What {account.name} set up"
        return form_page(request, "account/deactivate.html", context | {"title": title}, title=title)


def _carry_out(request: Request, account: Account) -> HttpResponse:
    """Goes ahead even if there is more than the page showed, or someone could put off their removal by adding to it."""
    had_channels = Channel.objects.filter(enabled=True).exists()
    try:
        ended, kept = _remove(account, request.POST.getlist("end"), by=request.user)
    except Rejected as error:
        messages.error(request, error.message)
        return redirect("people")
    others = [each.person for each in ended if each.person]
    names = words.listed([each.name for each in (account, *others)])
    said = f"{names} {'are' if others else 'is'} deactivated. Their own tokens and the links that they made have ended."
    messages.success(request, f"{said} So has all that you ticked." if len(ended) > len(others) else said)
    if had_channels and not Channel.objects.filter(enabled=True).exists():
        messages.warning(request, "Nobody is told now when a question waits. Add a channel under Notifications.")
    has_unseen = any(each.key not in request.POST.getlist("shown") for each in kept)
    to_review = [account] if has_unseen else [each for each in others if leftovers.of(each, viewer=request.user)]
    if to_review:
        messages.warning(request, f"There is more that {to_review[0].name} set up. It is still in use.")
        return redirect("deactivate", to_review[0].id)
    return redirect("people")


@transaction.atomic
def _remove(account: Account, keys: Collection[str], *, by: Account) -> tuple[list[Leftover], list[Leftover]]:
    """Returns what was ended with it, and what was not."""
    people.deactivate(account_id=account.id, by=by)
    found = leftovers.of(account, viewer=by)
    ended = [each for each in found if each.key in keys]
    for each in ended:
        each.end(by=by)
    live.announce()  # which makes the sockets of the ended sessions notice
    return ended, [each for each in found if each.key not in keys]
