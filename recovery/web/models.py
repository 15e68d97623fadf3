import uuid

from django.db import models

from ledger.models import Destination


class Submission(models.Model):
    """A form that has been posted, kept so that posting it again does nothing twice."""

    # Both are keyed hashes, because a form may hold a password.
    id = models.TextField(primary_key=True)  # of the account and the form's key
    digest = models.TextField()  # of what was typed
    location = models.TextField(blank=True)  # where the answer led. Blank until there is one
    answer_by = models.DateTimeField(db_index=True)


class ApiDocument(models.Model):
    """An OpenAPI document, kept so that more of its operations can be chosen later. Sending never reads it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    destination = models.OneToOneField(Destination, models.CASCADE, null=True, related_name="+")  # none until saved
    outline = models.TextField()  # an `Outline`, as JSON
    content = models.TextField()
    uploaded_at = models.DateTimeField()
