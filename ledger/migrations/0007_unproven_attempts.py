"""Flags the attempts that may have been answered 408, which an earlier release stored as not sent.

It kept the status only inside a sentence, so they cannot be told from a 429 or a failed connection.
"""

from django.db import migrations, models

FLAG = """
    UPDATE ledger_attempt attempt SET unproven = true, reached = true
    FROM ledger_operation operation JOIN ledger_destination destination ON destination.id = operation.destination_id
    WHERE operation.id = attempt.operation_id AND destination.kind = 'http'
      AND operation.state IN ('not_started', 'unknown')
      AND attempt.ending = 'not_sent' AND NOT (attempt.reached OR attempt.halted OR attempt.needs_person)
"""


class Migration(migrations.Migration):
    dependencies = [("ledger", "0006_field_names")]

    operations = [
        migrations.AddField("attempt", "unproven", models.BooleanField(db_default=False, default=False)),
        migrations.RunSQL(FLAG, migrations.RunSQL.noop),
    ]
