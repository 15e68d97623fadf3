from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("recovery", "0010_outcome_totals")]

    operations = [
        migrations.CreateModel(
            name="Submission",
            fields=[
                ("id", models.TextField(primary_key=True, serialize=False)),
                ("digest", models.TextField()),
                ("location", models.TextField(blank=True)),
                ("answer_by", models.DateTimeField(db_index=True)),
            ],
        )
    ]
