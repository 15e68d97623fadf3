from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("recovery", "0011_submissions")]

    operations = [
        migrations.AddField("endpoint", "display_name", models.TextField(blank=True, db_default="", default="")),
        migrations.AddField(
            "endpoint",
            "status",
            models.TextField(
                choices=[("on", "On"), ("off", "Switched off"), ("archived", "Archived")], db_default="on", default="on"
            ),
        ),
        migrations.AddField("endpoint", "tested_at", models.DateTimeField(null=True)),
        migrations.AddField("endpoint", "test_failed", models.BooleanField(db_default=False, default=False)),
        migrations.AddField("endpoint", "test_summary", models.TextField(blank=True, db_default="", default="")),
    ]
