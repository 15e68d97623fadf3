from pathlib import Path

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0002_functions")]

    operations = [
        migrations.RemoveIndex("operation", "operation_unknown"),
        migrations.AddIndex(
            "operation",
            models.Index(
                name="operation_unknown", fields=["destination"], condition=models.Q(denied=False, state="unknown")
            ),
        ),
        migrations.RunSQL([Path(__file__).with_name("first_attempts_in_turn.sql").read_text(encoding="utf-8")]),
    ]
