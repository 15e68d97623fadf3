from pathlib import Path

from django.db import migrations


class Migration(migrations.Migration):
    dependencies = [("ledger", "0012_makers_from_the_trail")]

    operations = [migrations.RunSQL([Path(__file__).with_name("new_operations.sql").read_text(encoding="utf-8")])]
