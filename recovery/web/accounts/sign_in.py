"""Signing in and out, and setting up the first owner."""

from datetime import timedelta

from django import forms
from django.contrib.auth import login, logout
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.crypto import constant_time_compare
from django.utils.http import url_has_allowed_host_and_scheme

from ledger import accounts, clock
from ledger.access import passwords, second_factor
from ledger.errors import Forbidden, Rejected
from ledger.models import Account
from recovery.runtime import live
from recovery.web import resending
from recovery.web.access import may_see_pages, public_form
from recovery.web.accounts import fields, throttle
from recovery.web.rendering import show_rejection

_AWAITING_CODE = "awaiting_code"
_TIME_FOR_CODE = timedelta(minutes=10)  # enough to fetch a phone, or the sheet of recovery codes


class SignInForm(forms.Form):
    username = forms.CharField(
        label="Name",
        max_length=100,
        widget=forms.TextInput({"autocomplete": "username", "autocapitalize": "none", "autofocus": True}),
    )
    password = fields.current_password("Password")


class CodeForm(forms.Form):
    code = fields.code("The six digits in your authenticator app, or one of your recovery codes.", autofocus=True)


class FirstOwnerForm(forms.Form):
    name = forms.CharField(
        label="Your name",
        max_length=100,
        help_text="You sign in with it, and it is shown beside all that you do.",
        widget=forms.TextInput({"autocomplete": "username", "autofocus": True}),
    )
    password = fields.new_password("Password")


@public_form
def sign_in(request: HttpRequest) -> HttpResponse:
    form, wanted = SignInForm(fields.posted(request)), request.POST.get("next") or request.GET.get("next", "")
    if form.is_valid():
        try:
            return admit(request, _account_for(request, **form.cleaned_data), then=wanted)
        except forms.ValidationError as error:
            form.add_error(None, error)
    context = {"form": form, "next": wanted, "needs_first_owner": accounts.needs_first_owner()}
    return render(request, "account/sign_in.html", context, status=422 if form.errors else 200)


def _account_for(request: HttpRequest, username: str, password: str) -> Account:
    account = throttle.check_password(request, name=username, password=password)
    if account is None:
        raise forms.ValidationError("That name and password do not match.")
    if not may_see_pages(account):
        raise forms.ValidationError("An agent's account works with a token only.")
    return account


def admit(request: HttpRequest, account: Account, *, then: str = "/") -> HttpResponse:
    """For someone whose password is established. Until any code is given too, the session is a stranger's."""
    if not (then.startswith("/") and then.isprintable() and url_has_allowed_host_and_scheme(then, None)):
        then = "/"
    if not second_factor.is_on(account):
        return _enter(request, account, then)
    request.session.flush()
    request.session[_AWAITING_CODE] = {
        "account": account.id,
        "hash": account.get_session_auth_hash(),
        "until": (clock.now() + _TIME_FOR_CODE).timestamp(),
        "then": then,
    }
    return redirect("sign-in-code")


@public_form
def give_code(request: HttpRequest) -> HttpResponse:
    account = _awaited(request)
    if account is None:
        return redirect("sign-in")
    form, status = CodeForm(fields.posted(request)), 422
    if form.is_valid():
        try:
            second_factor.verify(account, form.cleaned_data["code"])
        except Rejected as error:
            show_rejection(form, error)
            status = 429 if isinstance(error, Forbidden) else 422
        else:
            return _enter(request, account, request.session.pop(_AWAITING_CODE)["then"])
    return render(request, "account/code.html", {"form": form}, status=status if form.errors else 200)


def _awaited(request: HttpRequest) -> Account | None:
    """Whoever gave their password in this session, unless that is long ago or their sessions have since been ended."""
    awaiting = request.session.get(_AWAITING_CODE)
    if not awaiting or awaiting["until"] < clock.now().timestamp():
        return None
    account = Account.objects.filter(id=awaiting["account"], second_factor__isnull=False).first()
    return account if account and constant_time_compare(awaiting["hash"], account.get_session_auth_hash()) else None


def _enter(request: HttpRequest, account: Account, then: str) -> HttpResponse:
    login(request, account, backend="django.contrib.auth.backends.ModelBackend")
    passwords.note_sign_in(account)
    if not account.time_zone and (zone := fields.device_zone(request)):
        accounts.set_time_zone(account, zone)
    return redirect(then)


@resending.post_only
def sign_out(request: HttpRequest) -> HttpResponse:
    logout(request)
    live.announce()  # which makes this session's sockets notice
    return redirect("sign-in")


@public_form
def set_up(request: HttpRequest, token: str) -> HttpResponse:
    if not accounts.is_setup_token(token):
        return render(request, "account/link_used.html", {"set_up": True}, status=410)
    form = FirstOwnerForm(fields.posted(request))
    if form.is_valid():
        try:
            return admit(request, accounts.set_up_first_owner(token=token, **form.cleaned_data))
        except Rejected as error:
            show_rejection(form, error)
    return render(request, "account/set_up.html", {"form": form}, status=422 if form.errors else 200)
