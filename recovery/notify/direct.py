"""Mail to one address, such as a password reset or an invitation, through the first email channel's server."""

from datetime import datetime, timedelta

from django.db.models import Q

from ledger import clock, inputs, vault
from ledger.errors import Conflict
from ledger.models import Account
from recovery.notify.media.registry import settings_of
from recovery.notify.models import Channel, Delivery, Medium, Topic
from recovery.notify.values import MailAddress


class Mail(inputs.Input):
    to: MailAddress
    subject: inputs.Line
    body: inputs.Prose


def can_mail() -> bool:
    return server() is not None


def mail(*, to: str, subject: str, body: str) -> None:
    """Commits with the caller's transaction. Raises `Invalid` for a bad address, and `Conflict` unless `can_mail`."""
    letter = inputs.parse(Mail, {"to": to, "subject": subject, "body": body})
    if not (channel := server()):
        raise Conflict("No email channel can send, so Capyweb cannot send mail.")
    now = clock.now()
    Delivery.objects.create(
        channel=channel,
        topic=Topic.MAIL,
        title="An email about an account",
        encrypted=vault.encrypt(letter.model_dump_json()),
        urgent=True,
        created_at=now,
        due_at=now,
    )


def was_mailed_through(account: Account, *, at: datetime) -> bool:
    """Whether a mail was written at that time for a channel that this person had set up. It may be gone by now."""
    theirs = Q(channel__made_by=account) | Q(channel__changed_by=account)
    # A mail's address is erased with its text, so only its time says what it was.
    return Delivery.objects.filter(theirs, topic=Topic.MAIL, created_at__range=(at, at + timedelta(minutes=1))).exists()


def server() -> Channel | None:
    """The oldest email channel that can send. Whoever runs its server can read the links that go through it."""
    switched_on = Channel.objects.filter(medium__in=[Medium.EMAIL, Medium.MAILBOX], enabled=True)
    return next((each for each in switched_on if not settings_of(each).obstacle()), None)
