"""A password link as an address, and as an email."""

from django.conf import settings
from django.urls import reverse

from ledger.access.passwords import Link
from recovery.notify import direct
from recovery.runtime.links import base_url
from recovery.web import words


def address_of(link: Link) -> str:
    return base_url() + reverse("set-password", args=[link.account.id, link.token])


def lifetime() -> str:
    return words.count(settings.PASSWORD_RESET_TIMEOUT // (24 * 60 * 60), "day")


def send(link: Link, *, why: str) -> bool:
    """Says whether it could. Call it in the transaction that makes the link."""
    account = link.account
    if not (account.email and direct.can_mail()):
        return False
    direct.mail(
        to=account.email,
        subject="Reset your Capyweb password" if account.has_usable_password() else "You are invited to Capyweb",
        body=(
            f"{why}\n\nChoose a password for the account {account.name} here:\n\n{address_of(link)}\n\n"
            f"The link works once, within {lifetime()}. If you did not expect it, ignore it and nothing changes.\n"
        ),
    )
    return True
