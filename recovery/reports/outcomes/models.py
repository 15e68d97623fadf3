"""The outcomes page's running totals. They are all derived, and nothing is decided by them."""

from django.db import models
from django.db.models import Q

from ledger.models import CostKind, Task, Unpriced


class DailyCount(models.Model):
    """The sum of all tasks' contributions under one `contributions.Key`."""

    day = models.DateField()
    previous = models.DateField()
    figure = models.TextField()
    number = models.BigIntegerField()

    class Meta:
        constraints = [models.UniqueConstraint(name="daily_count_once", fields=["day", "previous", "figure"])]


class DailySpend(models.Model):
    """The sum of a day's costs of one kind, in one currency or unknown for one reason."""

    day = models.DateField()
    kind = models.TextField(choices=CostKind)
    currency = models.TextField(blank=True)
    unknown = models.TextField(choices=Unpriced, blank=True)
    entries = models.BigIntegerField()
    amount = models.DecimalField(max_digits=60, decimal_places=14)

    class Meta:
        constraints = [models.UniqueConstraint(name="daily_spend_once", fields=["day", "kind", "currency", "unknown"])]


class CountedTask(models.Model):
    """What a task has added to the daily counts, so that it can be taken off again when the task changes."""

    task = models.OneToOneField(Task, models.DO_NOTHING, primary_key=True, related_name="+", db_constraint=False)
    counts = models.JSONField()  # a row for each key: day, previous, figure and number
    volatile = models.BooleanField()  # it can change with no event of its own, so it is read again every time

    class Meta:
        indexes = [models.Index(name="counted_task_volatile", fields=["task"], condition=Q(volatile=True))]


class CountedBreak(models.Model):
    """A task's last interruption on a day, for the list of the latest receipts."""

    task = models.ForeignKey(Task, models.DO_NOTHING, related_name="+", db_constraint=False)
    at = models.DateTimeField()

    class Meta:
        indexes = [models.Index(name="counted_break_in_time", fields=["at", "task"])]


class TotalsBookmark(models.Model):
    """How far the totals have got. There is at most one."""

    id = models.SmallIntegerField(primary_key=True, default=1)
    time_zone = models.TextField()  # whose days they are
    position = models.BigIntegerField(default=0)  # in the chain of events
    last_cost = models.BigIntegerField(default=0)  # the highest id that is counted
    # Ranges of lower ids that had no row, as [first, last]. Ids commit out of order, so any of them may yet get one.
    cost_gaps = models.JSONField(default=list)
