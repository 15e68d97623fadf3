from django.contrib.postgres.fields import ArrayField
from django.db import models

from ledger.models import Operation, Task


class Step(models.Model):
    """A task's call for an operation. Several tasks may call for the same one."""

    task = models.ForeignKey(Task, models.PROTECT, related_name="steps")
    position = models.PositiveIntegerField()
    operation = models.ForeignKey(Operation, models.PROTECT, related_name="steps")
    after = ArrayField(models.PositiveIntegerField())  # positions of earlier steps

    class Meta:
        ordering = ["position"]
        constraints = [models.UniqueConstraint(name="step_position_once", fields=["task", "position"])]
