"""Reads from the audit trail who added and changed each earlier channel, and who set the heartbeat."""

from typing import Any

from django.db import migrations


def find_makers(apps: Any, _schema_editor: object) -> None:
    channels = list(apps.get_model("recovery", "Channel").objects.order_by("created_at"))
    monitor = apps.get_model("recovery", "Monitor").objects.all()
    if not channels and not monitor.exists():
        return
    accounts = {account.name: account for account in apps.get_model("ledger", "Account").objects.all()}
    events = apps.get_model("ledger", "Event").objects.order_by("id")
    # An event has a channel's name at the time, and no id. But channels are added one at a time and never deleted.
    not_yet_added, names = iter(channels), {}
    for event in events.filter(name__in=["channel.added", "channel.changed", "heartbeat.set"]):
        actor = accounts.get(event.actor)
        if event.name == "heartbeat.set":
            monitor.update(set_by=actor)
        elif event.name == "channel.added":
            if channel := next(not_yet_added, None):
                channel.made_by, names[channel] = actor, {event.data["channel"], channel.name}
        else:
            # The event does not say what was changed, so any change by someone else counts as one of the address.
            for channel in names:
                if event.data["channel"] in names[channel] and actor != channel.made_by:
                    channel.changed_by = actor
    for channel in channels:
        channel.save(update_fields=["made_by", "changed_by"])


class Migration(migrations.Migration):
    dependencies = [("recovery", "0013_channel_makers")]

    operations = [migrations.RunPython(find_makers)]
