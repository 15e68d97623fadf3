import uuid

from django.db import models


class Instance(models.Model):
    """This installation. A migration creates the only row."""

    id = models.SmallIntegerField(primary_key=True, default=1)
    identity = models.UUIDField(default=uuid.uuid4)
    paused = models.BooleanField(default=False)
    setup_digest = models.TextField(blank=True)

    class Meta:
        constraints = [models.CheckConstraint(name="one_instance", condition=models.Q(id=1))]


class Restore(models.Model):
    """This database was made from a backup. The *original*, which the backup was made of, may have gone on since."""

    backed_up_at = models.DateTimeField()
    at = models.DateTimeField()
    resumed_at = models.DateTimeField(null=True)  # from when, on an owner's word, the original sends nothing

    class Meta:
        ordering = ["id"]
