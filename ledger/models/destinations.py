from django.db import models
from django.db.models.functions import Now

from ledger.models.services import Service


class Destination(Service):
    noun = "destination"

    kind = models.TextField()
    # By action, the owner's template. It is no part of a version, since a new version has waiting work judged again.
    titles = models.JSONField(default=dict, db_default={})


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
