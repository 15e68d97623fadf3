from django.db import models
from django.db.models.functions import Now


class Destination(models.Model):
    name = models.TextField(unique=True)
    kind = models.TextField()


class DestinationVersion(models.Model):
    """One configuration of a destination. It never changes, so an attempt can say where it was sent."""

    destination = models.ForeignKey(Destination, models.PROTECT, related_name="versions")
    number = models.PositiveIntegerField()
    # Encrypted whole: a URL can be as secret as a password.
    encrypted_config = models.TextField(db_column="sealed_config")
    # A keyed hash. Two versions with the same one reach the same records.
    account = models.TextField()
    created_at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [models.UniqueConstraint(name="destination_version_once", fields=["destination", "number"])]
