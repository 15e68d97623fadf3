from django.db import models


class Submission(models.Model):
    """A form that has been posted, kept so that posting it again does nothing twice."""

    # Both are keyed hashes, because a form may hold a password.
    id = models.TextField(primary_key=True)  # of the account and the form's key
    digest = models.TextField()  # of what was typed
    location = models.TextField(blank=True)  # where the answer led. Blank until there is one
    answer_by = models.DateTimeField(db_index=True)
