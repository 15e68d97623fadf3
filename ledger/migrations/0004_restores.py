from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0003_first_attempts_in_turn"),
    ]

    operations = [
        migrations.CreateModel(
            name="Restore",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("backed_up_at", models.DateTimeField()),
                ("at", models.DateTimeField()),
                ("resumed_at", models.DateTimeField(null=True)),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.AddField(
            model_name="operation",
            name="unseen_since",
            field=models.DateTimeField(null=True),
        ),
        migrations.AddField(
            model_name="task",
            name="unseen_since",
            field=models.DateTimeField(null=True),
        ),
    ]
