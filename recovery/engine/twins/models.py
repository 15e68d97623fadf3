from django.db import models
from django.db.models import Q

from ledger.models import Account, Operation


class ActionCall(models.Model):
    """A model's call for an action, and the operation that it came to. Several calls may come to one."""

    operation = models.ForeignKey(Operation, models.PROTECT, related_name="calls")
    is_origin = models.BooleanField()  # the operation was proposed for this call
    agent = models.ForeignKey(Account, models.PROTECT, null=True, related_name="+", db_index=False)  # over MCP
    business_key = models.TextField(blank=True)
    digest = models.TextField()  # of the action and the arguments
    follows = models.ForeignKey(Operation, models.PROTECT, null=True, related_name="+", db_index=False)

    class Meta:
        ordering = ["id"]
        indexes = [models.Index(name="call_key", fields=["agent", "business_key"], condition=Q(agent__isnull=False))]
