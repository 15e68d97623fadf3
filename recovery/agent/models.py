from django.db import models

from ledger.models import Account, Evidence, Operation, Outcome, Task
from recovery.agent.workspace.models import ArtifactVersion
from recovery.engine.models import Step


class Mark(models.TextChoices):
    UNKNOWN = "unknown"
    UNCONFIRMED = "unconfirmed"
    DENIED = "denied"
    NO_EFFECT = "no_effect", "No effect"


class Result(models.Model):
    """What a task has been told about one step. A step has one at most, which is revised as more becomes known."""

    step = models.OneToOneField(Step, models.PROTECT, related_name="result")
    mark = models.TextField(choices=Mark, blank=True)  # blank once it is confirmed
    outcome = models.TextField(choices=Outcome, blank=True)
    evidence = models.ForeignKey(Evidence, models.PROTECT, null=True, related_name="+")
    at = models.DateTimeField()

    @property
    def body(self) -> str:
        return self.evidence.text if self.evidence else ""


class Premise(models.Model):
    """What a model knew when it planned an operation."""

    operation = models.OneToOneField(Operation, models.PROTECT, primary_key=True, related_name="premise")
    task = models.ForeignKey(Task, models.PROTECT, related_name="+", db_index=False)
    turn = models.PositiveIntegerField()
    picture = models.JSONField()
    account = models.TextField()  # the one that the destination pointed at
    carries = models.ManyToManyField(ArtifactVersion, related_name="premises")

    class Meta:
        indexes = [models.Index(name="premise_turn", fields=["task", "turn"])]


class Check(models.Model):
    task = models.ForeignKey(Task, models.PROTECT, related_name="checks")
    declared = models.TextField()  # as JSON
    artifact = models.TextField(blank=True)
    problem = models.TextField(blank=True)  # with the artifact's latest version, as found when that was written

    class Meta:
        ordering = ["id"]


class Correction(models.Model):
    task = models.ForeignKey(Task, models.PROTECT, related_name="corrections")
    number = models.PositiveIntegerField()
    text = models.TextField()
    by = models.ForeignKey(Account, models.PROTECT, related_name="+")
    at = models.DateTimeField()

    turn = models.PositiveIntegerField(null=True)  # the first that the model took in knowledge of it
    dropped = models.BooleanField(default=False)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(name="correction_number_once", fields=["task", "number"])]

    @property
    def status(self) -> str:
        return "delivered" if self.turn else "dropped" if self.dropped else "waiting"


class Fault(models.TextChoices):
    """What interrupted a task. Each `Layer` is one, under the same name."""

    WORKER = "worker", "Capyweb was interrupted"
    NO_ANSWER = "no_answer", "Something was sent, and no clear answer came"
    CHECK = "check", "The work kept falling short"
    TOOL = "tool", "Nothing that the model tried worked"
    MODEL = "model", "The model gave no usable reply"
    LIMIT = "limit", "The model reached a limit"
    AMBIGUITY = "ambiguity", "The model found something unclear"
    DEPENDENCY = "dependency", "A file could not be read"
    DESTINATION = "destination", "An action was refused or undone"
    AUTHORITY = "authority", "An action was not allowed"


class Interruption(models.Model):
    """A task lost its worker, or failed, or would have failed but for a recovery step or a rescue. Never changes.

    A lost answer makes one too, if the task has none yet.
    """

    task = models.ForeignKey(Task, models.PROTECT, related_name="interruptions")
    at = models.DateTimeField()
    fault = models.TextField(choices=Fault, blank=True, db_default="")
    cause = models.TextField()
    checkpoint = models.TextField()  # as JSON, from just before

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(name="interruption_in_time", fields=["at"])]
