from django.contrib.postgres.fields import ArrayField
from django.contrib.postgres.indexes import GinIndex
from django.db import models

from ledger.models import Operation, State, Status, Task

_NEWEST = ["-created_at", "-task"]


class Listing(models.Model):
    """What a task is found by, as of the bookmark or later. It is all derived, and nothing is decided by it."""

    task = models.OneToOneField(Task, models.DO_NOTHING, primary_key=True, related_name="+", db_constraint=False)
    created_at = models.DateTimeField()
    status = models.TextField(choices=Status, blank=True)  # blank until it has finished, since no event marks the rest
    state = models.TextField(choices=State)
    text = models.TextField()
    fragments = ArrayField(models.IntegerField())
    # What only owners may search: subjects and names. With an index of its own, it cannot even slow another's search.
    owners_text = models.TextField(default="")
    owners_fragments = ArrayField(models.IntegerField(), default=list)  # of both texts, or none if that one is blank

    class Meta:
        indexes = [
            models.Index(name="listing_newest", fields=_NEWEST),
            models.Index(name="listing_by_state", fields=["state", *_NEWEST]),
            models.Index(name="listing_by_status", fields=["status", *_NEWEST]),
            models.Index(name="listing_by_both", fields=["status", "state", *_NEWEST]),
            # Each search reads all that is pending, which by default may be 4 MB.
            GinIndex(name="listing_fragments", fields=["fragments"], gin_pending_list_limit=256),
            GinIndex(name="listing_owners_fragments", fields=["owners_fragments"], gin_pending_list_limit=256),
        ]


class StoredEnvelope(models.Model):
    """The subject and the names in an operation whose arguments are large. It is derived, as a listing is."""

    operation = models.OneToOneField(
        Operation, models.DO_NOTHING, primary_key=True, related_name="+", db_constraint=False
    )
    digest = models.TextField()  # of the arguments that were read, which a correction changes
    subject = models.TextField()
    names = models.JSONField()


class Bookmark(models.Model):
    """The place in the chain of events up to which the listings are current. There is at most one."""

    id = models.SmallIntegerField(primary_key=True, default=1)
    position = models.BigIntegerField(default=0)
