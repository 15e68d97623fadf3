import uuid
from functools import cached_property

from django.db import models
from django.db.models.functions import Now

from ledger import exact_json
from ledger.models import Account, Destination, Grant
from ledger.models.services import Availability
from recovery.connectors.mcp_tools.listing import ServerTool


class ToolList(models.Model):
    """What one server last listed. Its destination may not exist until an owner has confirmed it."""

    id = models.UUIDField(primary_key=True, default=uuid.uuid4)
    name = models.TextField()  # the destination's
    kind = models.TextField()
    # Whose wrapper runs the server. Null where Capyweb calls it.
    agent = models.ForeignKey(Account, models.PROTECT, null=True, related_name="+")
    tools_json = models.TextField(default="[]")
    # By tool: the fingerprint that an owner has answered for, and whether the answer was to block it.
    answered = models.JSONField(default=dict)
    blocked = models.JSONField(default=list)
    grant = models.ForeignKey(Grant, models.PROTECT, null=True, related_name="+")
    unanswered = models.PositiveIntegerField(default=0)  # how many tools are new or changed
    changed_at = models.DateTimeField(db_default=Now())

    class Meta:
        constraints = [models.UniqueConstraint(name="tool_list_once", fields=["name", "agent"], nulls_distinct=False)]

    @cached_property
    def tools(self) -> list[ServerTool]:
        return [ServerTool(**each) for each in exact_json.loads(self.tools_json)]

    def is_answered(self, tool: ServerTool) -> bool:
        return bool(self.answered.get(tool.name) == tool.fingerprint)

    def is_confirmed(self, tool: ServerTool) -> bool:
        return self.is_answered(tool) and tool.name not in self.blocked


def in_use() -> models.QuerySet[ToolList]:
    return ToolList.objects.exclude(agent__is_active=False).select_related("agent").defer("tools_json")


def waiting() -> models.QuerySet[ToolList]:
    """For an owner, oldest first."""
    archived = Destination.objects.filter(status=Availability.ARCHIVED).values("name")
    return in_use().filter(unanswered__gt=0).exclude(name__in=archived).order_by("changed_at")
