from django.db import models

from ledger.models.events import Event

# No constraint ties these to the events: it would guard nothing, since events are never deleted.


class Unsealed(models.Model):
    """An event that waits for the sealer. A trigger adds the row, so it shows up just when its event commits."""

    event = models.OneToOneField(Event, models.DO_NOTHING, primary_key=True, related_name="+", db_constraint=False)


class Seal(models.Model):
    """An event's place in the chain. It never changes."""

    position = models.BigIntegerField(primary_key=True)  # from 1, with no gaps
    event = models.OneToOneField(Event, models.DO_NOTHING, related_name="+", db_constraint=False)
    hash = models.BinaryField()
    # The latest time of any event up to here. It never runs backwards, so a period is one stretch of the chain.
    filed_at = models.DateTimeField()

    class Meta:
        indexes = [models.Index(name="seal_in_time", fields=["filed_at", "position"])]


class Head(models.Model):
    """The end of the chain as a sealer left it, with its signature. It never changes."""

    position = models.BigIntegerField(primary_key=True)
    hash = models.BinaryField()
    filed_at = models.DateTimeField()
    signed_at = models.DateTimeField()
    document = models.TextField()  # the signed JSON, as it is handed out

    class Meta:
        get_latest_by = "position"


class SigningKey(models.Model):
    """The instance's Ed25519 key. There is at most one, and it never changes."""

    id = models.SmallIntegerField(primary_key=True, default=1)
    encrypted = models.TextField(db_column="sealed")

    class Meta:
        constraints = [models.CheckConstraint(name="one_signing_key", condition=models.Q(id=1))]
