from pathlib import Path

from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0007_unproven_attempts")]

    operations = [
        migrations.AddField("task", "has_model", models.BooleanField(db_default=False, default=False)),
        migrations.RunSQL([Path(__file__).with_name("surroundings.sql").read_text(encoding="utf-8")]),
    ]
