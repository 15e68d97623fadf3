import django.db.models.deletion
from django.db import migrations, models

PROTECT = django.db.models.deletion.PROTECT


class Migration(migrations.Migration):
    dependencies = [("ledger", "0010_destination_names")]

    operations = [
        migrations.AddField(
            "token", "made_by", models.ForeignKey("ledger.account", PROTECT, null=True, related_name="+")
        ),
        migrations.CreateModel(
            name="PasswordLink",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("account", models.ForeignKey("ledger.account", PROTECT, related_name="links")),
                ("made_by", models.ForeignKey("ledger.account", PROTECT, null=True, related_name="+")),
                ("requested", models.BooleanField(default=False)),
                ("is_invitation", models.BooleanField()),
                ("made_at", models.DateTimeField()),
                ("ended", models.BooleanField(default=False)),
                ("used", models.BooleanField(default=False)),
            ],
        ),
    ]
