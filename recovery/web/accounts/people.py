"""An owner's list of people and tokens, with its forms and buttons."""

from collections.abc import Callable

from django import forms
from django.contrib import messages
from django.db import transaction
from django.db.models import Exists, OuterRef
from django.http import HttpResponse, QueryDict
from django.shortcuts import redirect
from django.views.decorators.http import require_safe

from ledger import accounts
from ledger.access import people
from ledger.access.passwords import Link
from ledger.errors import Rejected
from ledger.models import Account, Role, SecondFactor, Token
from recovery.agent import reading
from recovery.runtime import live
from recovery.web import actions
from recovery.web.access import Request, action, owner_form
from recovery.web.accounts import fields, mail, once
from recovery.web.rendering import form_page, show_rejection


class InviteForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="They sign in with it, and the record names them by it.")
    role = forms.ChoiceField(
        choices=[
            (Role.ACCOUNTANT, "Accountant: reads the record, without the text of messages"),
            (Role.OWNER, "Owner: decides, gives authority and manages everyone, you included"),
        ],
        initial=Role.ACCOUNTANT,
        widget=forms.RadioSelect,
    )
    email = fields.email("The link is also mailed there, if Notifications has an email channel.")


class TokenForm(forms.Form):
    label = forms.CharField(max_length=100, help_text="Where it will be used, so that you know which one to revoke.")
    role = forms.ChoiceField(
        label="Who is it for?",
        choices=[
            (Role.AGENT, "An agent: submits tasks, and reads only its own"),
            (Role.ACCOUNTANT, "An accountant: reads the record, without the text of messages"),
            (Role.OWNER, "Me: does all that an owner can, with no second factor"),
        ],
        initial=Role.AGENT,
        widget=forms.RadioSelect,
    )
    name = forms.CharField(
        label="Name of the agent or accountant",
        max_length=100,
        help_text="A new name makes a new account. Leave it empty for a token of your own.",
    )

    def __init__(self, data: QueryDict | None) -> None:
        super().__init__(data, use_required_attribute=False)
        self.fields["name"].required = self.data.get("role") != Role.OWNER


@require_safe
@owner_form
def overview(request: Request) -> HttpResponse:
    secret = once.take(request)
    with reading.snapshot():
        everyone = Account.objects.annotate(has_factor=Exists(SecondFactor.objects.filter(account=OuterRef("id"))))
        everyone = everyone.order_by("-is_active", "name")
        context = {
            "secret": secret,
            "people": everyone.exclude(role=Role.AGENT),
            "agents": everyone.filter(role=Role.AGENT),
            "tokens": Token.objects.filter(revoked_at=None).select_related("account").order_by("-id"),
        }
        return form_page(request, "account/people.html", context, title="People and tokens")


@owner_form
def invite(request: Request) -> HttpResponse:
    form = InviteForm(fields.posted(request))
    if form.is_valid():
        try:
            with transaction.atomic():
                return _hand_over(request, people.invite(**form.cleaned_data, by=request.user))
        except Rejected as error:
            show_rejection(form, error)
    return _form(request, form, "Invite someone", button="Make the invitation")


@action
def new_link(request: Request, account_id: int) -> HttpResponse:
    try:
        with transaction.atomic():
            return _hand_over(request, people.new_link(account_id=account_id, by=request.user))
    except Rejected as error:
        messages.error(request, error.message)
        return redirect("people")


@owner_form
def new_token(request: Request) -> HttpResponse:
    form = TokenForm(fields.posted(request))
    if form.is_valid():
        name = form.cleaned_data["name"] or request.user.name
        try:
            token = accounts.issue_token(**form.cleaned_data | {"name": name}, by=request.user)
        except Rejected as error:
            show_rejection(form, error)
        else:
            advice = "A program sends it to the API in the header Authorization: Bearer TOKEN."
            return once.show_at(request, "people", once.Secret(f"Token for {name}", token, advice))
    return _form(request, form, "Create a token", button="Create the token")


def _hand_over(request: Request, link: Link) -> HttpResponse:
    account = link.account
    kind = "a password reset link" if account.has_usable_password() else "an invitation"
    mailed = mail.send(link, why=f"{request.user.name} has sent you {kind}.")
    delivery = f"It is being mailed to {account.email}." if mailed else "It was not mailed, so pass it on yourself."
    advice = f"{delivery} It works once, within {mail.lifetime()}, and whoever opens it chooses the password."
    return once.show_at(request, "people", once.Secret(f"Link for {account.name}", mail.address_of(link), advice))


def _form(request: Request, form: forms.Form, title: str, *, button: str) -> HttpResponse:
    context = {"form": form, "title": title, "button": button, "tab": "people"}
    return form_page(request, "account/form.html", context, title=title)


def _button(service: Callable[..., None], done: str) -> Callable[..., HttpResponse]:
    def serve(**arguments: object) -> None:
        service(**arguments)
        live.announce()  # which makes the sockets of any ended session notice

    return actions.button(serve, done, then="people")


deactivate = _button(people.deactivate, "The account is deactivated. Its sessions, links and tokens have ended.")
reactivate = _button(people.reactivate, "The account is active again. Its earlier links and tokens stay ended.")
switch_off_second_factor = _button(people.switch_off_second_factor, "Their password alone now signs them in.")
revoke_token = _button(accounts.revoke_token, "The token is revoked.")
