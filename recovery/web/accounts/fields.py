"""What several of the account forms share."""

from typing import Any

from django import forms
from django.contrib.auth import password_validation
from django.http import HttpRequest, QueryDict

from ledger import zones
from recovery.connectors.email.addresses import Address


def posted(request: HttpRequest) -> QueryDict | None:
    return request.POST if request.method == "POST" else None


def device_zone(request: HttpRequest) -> str:
    """As `zone.js` has reported it, or a blank."""
    return zones.recognized(request.COOKIES.get("capyweb_zone", ""))


def new_password(label: str) -> forms.CharField:
    return forms.CharField(
        label=label,
        strip=False,
        help_text="At least 10 characters.",
        validators=[password_validation.validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
    )


def current_password(label: str) -> forms.CharField:
    return forms.CharField(label=label, strip=False, widget=forms.PasswordInput({"autocomplete": "current-password"}))


def code(help_text: str, **attributes: Any) -> forms.CharField:
    plain = {"autocomplete": "one-time-code", "autocapitalize": "none", "spellcheck": "false"}
    return forms.CharField(max_length=40, help_text=help_text, widget=forms.TextInput(plain | attributes))


def email(help_text: str) -> forms.EmailField:
    return _MailableField(label="Email address", required=False, max_length=254, help_text=help_text)


class _MailableField(forms.EmailField):
    """Django accepts some addresses that the outbox does not, which would show only once a link was needed."""

    def validate(self, value: str) -> None:
        try:
            if value:
                Address.parse(value)
        except ValueError:
            raise forms.ValidationError("Enter a valid email address.") from None
