from django.db import migrations, models

import recovery.engine.questions.models


class Migration(migrations.Migration):
    dependencies = [
        ("recovery", "0015_owners_search"),
    ]

    operations = [
        migrations.AlterField(
            model_name="question",
            name="reason",
            field=models.TextField(choices=recovery.engine.questions.models.reasons),
        ),
        migrations.AlterField(
            model_name="question",
            name="twin_reason",
            field=models.TextField(
                blank=True, choices=recovery.engine.questions.models.reasons, db_default="", default=""
            ),
        ),
    ]
