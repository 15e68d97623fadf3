from typing import Any

import django.db.models.deletion
from django.db import migrations, models


def _account() -> "models.ForeignKey[Any, Any]":
    return models.ForeignKey("ledger.account", django.db.models.deletion.PROTECT, null=True, related_name="+")


class Migration(migrations.Migration):
    dependencies = [("ledger", "0011_link_makers"), ("recovery", "0012_model_names")]

    operations = [
        migrations.AddField("channel", "made_by", _account()),
        migrations.AddField("channel", "changed_by", _account()),
        migrations.AddField("channel", "time_zone", models.TextField(blank=True, db_default="", default="")),
        migrations.AddField("monitor", "set_by", _account()),
        migrations.AlterField(
            "channel",
            "medium",
            models.TextField(
                choices=[
                    ("email", "Email"),
                    ("mailbox", "Email through a connected mailbox"),
                    ("slack", "Slack"),
                    ("telegram", "Telegram"),
                    ("ntfy", "ntfy"),
                    ("webhook", "Webhook"),
                ]
            ),
        ),
    ]
