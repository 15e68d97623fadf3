"""Renames fields in Python alone. The columns keep their names, which backups and the doctor read."""

from django.db import migrations, models

_RENAMED = [
    ("secondfactor", "sealed_key", "encrypted_key", False),
    ("destinationversion", "sealed_config", "encrypted_config", False),
    ("grantversion", "substance", "approval_digest", True),
    ("signingkey", "sealed", "encrypted", False),
]


class Migration(migrations.Migration):
    dependencies = [("ledger", "0005_twins_and_proof")]

    operations = [
        operation
        for model, old, new, blank in _RENAMED
        for operation in (
            migrations.AlterField(model, old, models.TextField(blank=blank, db_column=old)),
            migrations.RenameField(model, old, new),
        )
    ]
