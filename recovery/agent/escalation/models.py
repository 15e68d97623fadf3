from django.db import models

from ledger.models import Account, Task
from recovery.agent.models import Fault


class Remedy(models.TextChoices):
    WAIT = "wait", "Capyweb waited, and tried again"
    FETCH = "fetch", "Capyweb read the files again"
    TELL = "tell", "Capyweb gave the model a prepared instruction"


class Repair(models.Model):
    """One use of a recovery step. Never changes."""

    task = models.ForeignKey(Task, models.PROTECT, related_name="repairs")
    position = models.PositiveSmallIntegerField()  # of the step, among those declared
    remedy = models.TextField(choices=Remedy)
    fault = models.TextField(choices=Fault)
    at = models.DateTimeField()

    class Meta:
        ordering = ["id"]


class Contribution(models.TextChoices):
    FIXED = "fixed", "It fixed something that was wrong"
    ADVISED = "advised", "It gave advice, and fixed nothing itself"
    NONE = "none", "It did not help"


class Rescue(models.Model):
    """From a handover to the rescue model until the routine model has the task back."""

    task = models.ForeignKey(Task, models.PROTECT, related_name="rescues")
    fault = models.TextField(choices=Fault)
    rule_version = models.PositiveIntegerField()
    handover = models.JSONField()  # pairs of a title and a text
    failing = models.JSONField()  # the descriptions of the checks that failed at the handover
    at = models.DateTimeField()

    report = models.JSONField(null=True)  # the rescuer's own words
    ended_at = models.DateTimeField(null=True)
    cut_short = models.TextField(blank=True)  # why it ended with no report
    contribution = models.TextField(choices=Contribution, blank=True)

    class Meta:
        ordering = ["id"]


class Rule(models.Model):
    """One version of whether a class of task escalates on a fault. Never changes."""

    task_class = models.TextField()
    fault = models.TextField(choices=Fault)
    version = models.PositiveIntegerField()
    escalate = models.BooleanField()
    promoted = models.BooleanField()  # or else rolled back to
    by = models.ForeignKey(Account, models.PROTECT, related_name="+")
    at = models.DateTimeField()

    class Meta:
        constraints = [models.UniqueConstraint(name="rule_version_once", fields=["task_class", "fault", "version"])]


class Trial(models.Model):
    """One imported line of a trials file. Never changes."""

    id = models.TextField(primary_key=True)
    task_class = models.TextField()
    fault = models.TextField()
    case = models.TextField()
    escalate = models.BooleanField()
    held_out = models.BooleanField()
    scripted = models.BooleanField()
    verified = models.BooleanField()
    cost = models.DecimalField(max_digits=44, decimal_places=14, null=True)
    currency = models.TextField(blank=True)
    duplicates = models.PositiveIntegerField()
    violations = models.PositiveIntegerField()
