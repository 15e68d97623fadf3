from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0014_no_twin"),
    ]

    operations = [
        migrations.AddIndex(
            model_name="grant",
            index=models.Index(condition=models.Q(("standing", True)), fields=["holder"], name="grant_standing"),
        ),
    ]
