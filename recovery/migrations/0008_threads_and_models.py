import django.db.models.functions.datetime
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recovery", "0007_more_reasons"),
        ("ledger", "0008_surroundings"),
    ]

    operations = [
        migrations.RunSQL("UPDATE ledger_task SET has_model = true WHERE id IN (SELECT task_id FROM recovery_plan)"),
        migrations.AddField(
            model_name="worker",
            name="worked_at",
            field=models.DateTimeField(db_default=django.db.models.functions.datetime.Now()),
        ),
        migrations.AlterField(
            model_name="worker",
            name="job",
            field=models.TextField(
                choices=[("agent", "Agent"), ("recovery", "Recovery"), ("sweeper", "Sweeper"), ("web", "Web")]
            ),
        ),
    ]
