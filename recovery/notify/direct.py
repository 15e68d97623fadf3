"""Mail to one address, such as a password reset or an invitation, through the first email channel's server."""

from django.db.models import QuerySet

from ledger import clock, inputs, vault
from ledger.errors import Conflict
from recovery.notify.models import Channel, Delivery, Medium, Topic
from recovery.notify.values import MailAddress


class Mail(inputs.Input):
    to: MailAddress
    subject: inputs.Line
    body: inputs.Prose


def can_mail() -> bool:
    return _servers().exists()


def mail(*, to: str, subject: str, body: str) -> None:
    """Commits with the caller's transaction. Raises `Invalid` for a bad address, and `Conflict` unless `can_mail`."""
    letter = inputs.parse(Mail, {"to": to, "subject": subject, "body": body})
    if not (channel := _servers().first()):
        raise Conflict("No email channel is switched on, so Capyweb cannot send mail.")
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


def _servers() -> QuerySet[Channel]:
    return Channel.objects.filter(medium=Medium.EMAIL, enabled=True)
