from pathlib import Path

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("ledger", "0002_functions")]

    operations = [
        migrations.RunSQL([Path(__file__).with_name("first_attempts_in_turn.sql").read_text(encoding="utf-8")])
    ]
