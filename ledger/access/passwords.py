"""Passwords, and the one-time links that set them. An invitation is such a link, for an account that has none yet."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.tokens import PasswordResetTokenGenerator
from django.db import transaction
from django.db.models import Q, QuerySet

from ledger import accounts, clock, events
from ledger.errors import Forbidden, Invalid
from ledger.models import Account, PasswordLink, Role

# Anyone can ask for a link, so this bounds the mail that a stranger can have sent to one person.
REQUEST_EVERY = timedelta(minutes=15)


@dataclass(frozen=True)
class Link:
    account: Account
    token: str = field(repr=False)


class _Tokens(PasswordResetTokenGenerator):
    """Django's tokens end when the password or the address changes, and at a sign-in. These also end on demand."""

    def _make_hash_value(self, user: Any, timestamp: int) -> str:
        return f"{super()._make_hash_value(user, timestamp)}:{user.link_number}"

    def _now(self) -> datetime:
        return clock.now().replace(tzinfo=None)


def new_link(account: Account, *, by: Account | None) -> Link:
    """Takes the place of every earlier link. The account must be locked."""
    accounts.require_active(account)
    if account.role == Role.AGENT:
        raise Invalid("An agent's account works with a token only.")
    end_links(account)
    events.record("account.link_made", by=by, account=account.name)
    return _make(account, made_by=by)


def end_links(account: Account, *, used: bool = False) -> None:
    """All of an account's links end together. The account must be locked."""
    account.link_number += 1
    account.save(update_fields=["link_number"])
    account.links.filter(ended=False).update(ended=True, used=used)


def working_links() -> QuerySet[PasswordLink]:
    """The oldest comes first."""
    since = clock.now() - timedelta(seconds=settings.PASSWORD_RESET_TIMEOUT)
    return (
        PasswordLink.objects.filter(ended=False, made_at__gt=since).select_related("account", "made_by").order_by("id")
    )


@transaction.atomic
def request_links(name_or_email: str) -> list[Link]:
    """For each account that may be mailed one now. Earlier links stay good, or a stranger could end them by asking."""
    now = clock.now()
    people = Account.objects.filter(is_active=True).exclude(role=Role.AGENT)
    named = accounts.called(name_or_email, people)
    matching = people.exclude(email="").filter(
        Q(id=named.id if named else None) | Q(email__iexact=name_or_email),
        Q(link_requested_at=None) | Q(link_requested_at__lte=now - REQUEST_EVERY),
    )
    links = []
    for account in matching.select_for_update(no_key=True).order_by("id"):
        account.link_requested_at = now
        account.save(update_fields=["link_requested_at"])
        events.record("account.link_requested", account=account.name)
        links.append(_make(account, requested=True))
    return links


def account_for_link(account_id: int, token: str) -> Account | None:
    account = Account.objects.filter(id=account_id, is_active=True).first()
    return account if _Tokens().check_token(account, token) else None


@transaction.atomic
def use_link(*, account_id: int, token: str, password: str) -> Account:
    accounts.lock(account_id)
    account = account_for_link(account_id, token)
    if account is None:
        raise Forbidden("This link has been used, or a newer one has replaced it.")
    _set(account, password, "account.password_reset" if account.has_usable_password() else "account.joined")
    end_links(account, used=True)
    return account


@transaction.atomic
def change(account: Account, *, password: str) -> None:
    """Ends all of the account's sessions and links."""
    end_links(accounts.lock(account.id))
    _set(account, password, "account.password_changed")


@transaction.atomic
def note_sign_in(account: Account) -> None:
    """Whoever has signed in needs no link."""
    end_links(accounts.lock(account.id))


@transaction.atomic
def set_email(account: Account, *, email: str, by: Account) -> None:
    """Where its links are mailed. The event leaves the address out, because an event can never be erased."""
    if email != account.email:
        end_links(accounts.lock(account.id))
        account.email = email
        account.save(update_fields=["email"])
        events.record("account.email_changed", by=by, account=account.name)


def _make(account: Account, *, made_by: Account | None = None, requested: bool = False) -> Link:
    is_invitation = not account.has_usable_password()
    account.links.create(made_by=made_by, requested=requested, is_invitation=is_invitation, made_at=clock.now())
    return Link(account, _Tokens().make_token(account))


def _set(account: Account, password: str, event: str) -> None:
    account.set_password(password)
    account.save(update_fields=["password"])
    events.record(event, by=account, account=account.name)
