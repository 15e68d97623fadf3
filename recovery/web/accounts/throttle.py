"""Every check of a password goes through here, where django-axes counts the wrong ones."""

import ipaddress
from datetime import timedelta
from typing import Any

from axes.handlers.proxy import AxesProxyHandler
from django.conf import settings
from django.contrib.auth import authenticate
from django.core.exceptions import ValidationError
from django.db import connection, transaction
from django.http import HttpRequest, HttpResponse

from ledger import accounts, vault
from ledger.models import Account


def check_password(request: HttpRequest, *, name: str, password: str) -> Account | None:
    """Raises `ValidationError` during a lock-out, whether or not the password is right."""
    meant = accounts.called(name, accounts.with_a_password())
    credentials = {"username": meant.name if meant else Account.normalize_username(name), "password": password}
    turn = f"{counted_address(request)} {counted_name(request, credentials)}"
    with transaction.atomic(), connection.cursor() as cursor:
        # Axes looks at the count first and raises it afterwards, so guesses sent together must take turns.
        cursor.execute("SELECT pg_advisory_xact_lock(hashtextextended(%s, 0))", [turn])
        account = authenticate(request, **credentials)
    if getattr(request, "axes_locked_out", False):
        minutes = settings.AXES_COOLOFF_TIME // timedelta(minutes=1)
        raise ValidationError(f"Too many wrong passwords. Try again in {minutes} minutes, or reset your password.")
    return account


def forgive(account: Account) -> None:
    AxesProxyHandler.reset_attempts(username=vault.fingerprint(account.name))


def counted_name(request: HttpRequest, credentials: dict[str, Any]) -> str:
    """A fingerprint, because people type their password into the wrong field.

    All spellings of a name share one count, whether or not it is anyone's. Two accounts never do, or signing in to one
    would wipe out the guesses at the other.
    """
    name = credentials["username"]
    return vault.fingerprint(name if accounts.with_a_password().filter(name=name).exists() else name.casefold())


def counted_address(request: HttpRequest) -> str:
    """The web server has already taken it from X-Forwarded-For, if a trusted proxy sent that."""
    try:
        address = ipaddress.ip_address(request.META.get("REMOTE_ADDR", ""))
    except ValueError:
        return "0.0.0.0"
    if isinstance(address, ipaddress.IPv6Address):  # one subscriber has a whole /64
        return str(address.ipv4_mapped or ipaddress.IPv6Address(int(address) >> 64 << 64))
    return str(address)


def locked_out(request: HttpRequest, response: HttpResponse, credentials: object) -> HttpResponse:
    """Keeps the form, which says what happened, in place of the page that axes would send."""
    response.status_code = 429
    response["Retry-After"] = int(settings.AXES_COOLOFF_TIME.total_seconds())
    return response
