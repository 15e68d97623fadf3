from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [("ledger", "0008_surroundings")]

    operations = [migrations.AddField("account", "time_zone", models.TextField(blank=True, db_default="", default=""))]
