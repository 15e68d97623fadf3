import uuid

from django.db import models
from django.db.models import Q

from ledger.models import Account, Destination, DestinationVersion, Operation
from ledger.money import Money


class Origin(models.TextChoices):
    """What the ledger was compared with. Each has findings of its own, since a bank shows less than a provider."""

    LIST = "list", "the destination's list"
    PROVIDER = "provider", "the provider's statement"
    BANK = "bank", "the bank's statement"


class Kind(models.TextChoices):
    DUPLICATE = "duplicate", "Duplicate"
    AMOUNT = "amount_differs", "Amount differs"
    STATE = "state_differs", "State differs"
    MISSING = "missing", "Missing"
    UNRECORDED = "unknown_operation", "Not in the ledger"
    NO_OPERATION = "no_operation", "No operation"


class Standing(models.TextChoices):
    OPEN = "open", "Open"
    EXPLAINED = "explained", "Explained"
    GONE = "gone", "No longer holds"


class Stage(models.TextChoices):
    WAITING = "waiting"
    LISTING = "listing"
    COMPARING = "comparing"
    CONCLUDING = "concluding"  # lookups were requested, and have a moment to settle what they can
    DONE = "done"
    FAILED = "failed"


class Schedule(models.Model):
    """How a destination that can list its effects is compared."""

    destination = models.OneToOneField(Destination, models.PROTECT, primary_key=True, related_name="+")
    can_list = models.BooleanField()  # with its present settings
    hours = models.PositiveIntegerField(default=24)  # 0 for only on request
    start = models.DateField()
    shared = models.BooleanField(default=False)  # others use the account, so effects with no operation are no news


class Statement(models.Model):
    """An uploaded file, kept as it came."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    destination = models.ForeignKey(Destination, models.PROTECT, related_name="+")
    origin = models.TextField(choices=Origin)
    name = models.TextField()
    content = models.BinaryField()
    sha256 = models.TextField()
    by = models.ForeignKey(Account, models.PROTECT, related_name="+")
    uploaded_at = models.DateTimeField()
    terms = models.JSONField(null=True)  # how to read it, once a person has confirmed that

    class Meta:
        constraints = [models.UniqueConstraint(name="statement_once", fields=["destination", "origin", "sha256"])]


class Comparison(models.Model):
    """One run. Until it ends it is the row that the sweeper publishes, and all its progress is stored here."""

    destination = models.ForeignKey(Destination, models.PROTECT, related_name="+")
    statement = models.ForeignKey(Statement, models.PROTECT, null=True, related_name="comparisons")
    stage = models.TextField(choices=Stage, default=Stage.WAITING)
    due_at = models.DateTimeField(null=True)  # null once it has ended
    claimed_until = models.DateTimeField(null=True)
    tries = models.PositiveIntegerField(default=0)  # since it last made progress

    version = models.ForeignKey(DestinationVersion, models.PROTECT, null=True, related_name="+")
    since = models.DateTimeField(null=True)
    until = models.DateTimeField(null=True)
    listed_until = models.DateTimeField(null=True)
    stride = models.DurationField(null=True)  # how much of the period to list in one go

    ended_at = models.DateTimeField(null=True)
    error = models.TextField(blank=True)
    counts = models.JSONField(default=dict)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                name="one_comparison_ahead",
                fields=["destination"],
                condition=Q(due_at__isnull=False, statement=None),
            )
        ]
        indexes = [models.Index(name="comparison_due", fields=["due_at"], condition=Q(due_at__isnull=False))]


class Listed(models.Model):
    """An effect that a running comparison has read, so that a kill costs only the stride in hand."""

    comparison = models.ForeignKey(Comparison, models.PROTECT, related_name="listed", db_index=False)
    reference = models.TextField()
    operation_id = models.TextField(blank=True)
    at = models.DateTimeField()
    amount = models.TextField(blank=True)
    currency = models.TextField(blank=True)
    incoming = models.BooleanField()
    status = models.TextField()
    summary = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(name="listed_once", fields=["comparison", "reference"])]


class StatementRow(models.Model):
    """What became of one row of a statement in its latest comparison."""

    statement = models.ForeignKey(Statement, models.PROTECT, related_name="rows", db_index=False)
    number = models.PositiveIntegerField()
    text = models.TextField()
    result = models.TextField()  # how it was matched, "unmatched" or "left_out"
    why = models.TextField(blank=True)
    operation = models.ForeignKey(Operation, models.PROTECT, null=True, related_name="+", db_index=False)

    class Meta:
        ordering = ["number"]
        constraints = [models.UniqueConstraint(name="statement_row_once", fields=["statement", "number"])]


class Finding(models.Model):
    """A difference between the ledger and a list or a statement. Each comparison that meets it finds this same row."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    destination = models.ForeignKey(Destination, models.PROTECT, related_name="+", db_index=False)
    origin = models.TextField(choices=Origin)
    kind = models.TextField(choices=Kind)
    subject = models.TextField()  # an operation's id, or a record's key
    facts = models.TextField()  # a digest of what an explanation speaks for

    operation = models.ForeignKey(Operation, models.PROTECT, null=True, related_name="+")
    statement = models.ForeignKey(Statement, models.PROTECT, null=True, related_name="findings")
    at = models.DateTimeField()
    reference = models.TextField(blank=True)
    amount = models.TextField(blank=True)
    currency = models.TextField(blank=True)
    incoming = models.BooleanField()
    title = models.TextField()
    detail = models.TextField()

    standing = models.TextField(choices=Standing, default=Standing.OPEN)
    opened_at = models.DateTimeField()  # when it was found, or last opened again
    gone_at = models.DateTimeField(null=True)
    # These stay when the facts change, so that the page can say what the last explanation was.
    explained_by = models.ForeignKey(Account, models.PROTECT, null=True, related_name="+")
    explained_at = models.DateTimeField(null=True)
    explained_facts = models.TextField(blank=True)
    reason = models.TextField(blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(name="finding_once", fields=["destination", "origin", "kind", "subject"])
        ]
        indexes = [models.Index(name="finding_newest", fields=["standing", "-at", "-id"])]

    @property
    def money(self) -> Money | None:
        return Money.of(self.amount, self.currency) if self.amount else None

    @property
    def is_explained(self) -> bool:
        return self.explained_facts == self.facts
