from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0009_time_zones")]

    operations = [
        migrations.AddField("destination", "display_name", models.TextField(blank=True, db_default="", default="")),
        migrations.AddField(
            "destination",
            "status",
            models.TextField(
                choices=[("on", "On"), ("off", "Switched off"), ("archived", "Archived")], db_default="on", default="on"
            ),
        ),
        migrations.AddField("destination", "tested_at", models.DateTimeField(null=True)),
        migrations.AddField("destination", "test_failed", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("destination", "test_summary", models.TextField(blank=True, db_default="", default="")),
        migrations.AddField("destination", "titles", models.JSONField(db_default={}, default=dict)),
        migrations.AlterField(
            "operation",
            "alarm",
            models.TextField(
                blank=True,
                choices=[
                    ("duplicate", "It happened twice"),
                    ("several_records", "The destination holds more than one record of it"),
                    ("never_sent", "A person confirmed it, but it has since turned out that it never went through"),
                    ("reversed", "It failed or was undone at the destination"),
                    ("stuck", "An error in Capyweb keeps it from being followed up. The log has the cause"),
                ],
            ),
        ),
    ]
