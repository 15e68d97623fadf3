from django.db import models
from django.db.models.functions import Now

from ledger.models import Task


class Job(models.TextChoices):
    """What a process is there for. The first two are also the names of the queues."""

    AGENT = "agent"
    RECOVERY = "recovery"
    SWEEPER = "sweeper"
    WEB = "web"  # it sends for callers who wait


BACKGROUND = (Job.AGENT, Job.RECOVERY, Job.SWEEPER)


class Worker(models.Model):
    id = models.BigIntegerField(primary_key=True)  # the key of its presence lock
    job = models.TextField(choices=Job)
    host = models.TextField()
    pid = models.PositiveIntegerField()
    lease_until = models.DateTimeField()
    no_sandbox = models.TextField(blank=True, db_default="")  # for an agent worker, why it can run no program
    worked_at = models.DateTimeField(db_default=Now())  # when it started, or last took a job
    swept_at = models.DateTimeField(null=True)  # for a sweeper, the end of a recent sweep that went through


class Wakeup(models.Model):
    """A task has something to attend to.

    A row of its own and not a column of the task, so that it commits with its cause and needs no lock on the task.
    """

    task = models.ForeignKey(Task, models.PROTECT, related_name="wakeups")
    at = models.DateTimeField(db_default=Now())  # not before then
