"""Asking for a password link, and following one."""

from django import forms
from django.db import transaction
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render

from ledger.access import passwords
from ledger.errors import Forbidden
from recovery.notify import direct
from recovery.runtime import live
from recovery.web.access import public_form
from recovery.web.accounts import fields, mail, sign_in, throttle


class ForgotForm(forms.Form):
    who = forms.CharField(
        label="Your name or email address",
        max_length=254,
        widget=forms.TextInput({"autocomplete": "username", "autocapitalize": "none", "autofocus": True}),
    )


class PasswordForm(forms.Form):
    password = fields.new_password("New password")


@public_form
def forgot(request: HttpRequest) -> HttpResponse:
    """Answers alike whether the account exists, has an address, or was mailed a moment ago."""
    form, can_mail = ForgotForm(fields.posted(request)), direct.can_mail()
    if can_mail and form.is_valid():
        with transaction.atomic():
            for link in passwords.request_links(form.cleaned_data["who"]):
                mail.send(link, why="Someone pressed “Forgot your password?” and named your account.")
        return redirect(f"{request.path}?asked")
    context = {
        "form": form,
        "can_mail": can_mail,
        "asked": "asked" in request.GET,
        "minutes": passwords.REQUEST_EVERY.seconds // 60,
    }
    return render(request, "account/forgot.html", context, status=422 if form.errors else 200)


@public_form
def set_password(request: HttpRequest, account_id: int, token: str) -> HttpResponse:
    account = passwords.account_for_link(account_id, token)
    if account is None:
        return _link_used(request)
    form = PasswordForm(fields.posted(request))
    if not form.is_valid():
        context = {"form": form, "account": account}
        return render(request, "account/set_password.html", context, status=422 if form.errors else 200)
    try:
        account = passwords.use_link(account_id=account_id, token=token, **form.cleaned_data)
    except Forbidden:
        return _link_used(request)
    throttle.forgive(account)
    live.announce()  # which makes the sockets of its earlier sessions notice
    return sign_in.admit(request, account)


def _link_used(request: HttpRequest) -> HttpResponse:
    return render(request, "account/link_used.html", status=410)
