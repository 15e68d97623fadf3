from pathlib import Path

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("ledger", "0013_new_operations")]

    operations = [migrations.RunSQL([Path(__file__).with_name("no_twin.sql").read_text(encoding="utf-8")])]
