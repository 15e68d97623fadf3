import django.db.models.deletion
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0004_restores"),
    ]

    operations = [
        migrations.AddField(
            model_name="attempt",
            name="reached",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="evidence",
            name="match_key",
            field=models.TextField(blank=True, db_default="", default=""),
        ),
        migrations.AddField(
            model_name="operation",
            name="delayed",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AddField(
            model_name="operation",
            name="doubted_twin",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="ledger.operation",
            ),
        ),
        migrations.AddField(
            model_name="operation",
            name="identity",
            field=models.TextField(blank=True, db_collation="C", db_default="", default=""),
        ),
        migrations.AlterField(
            model_name="evidence",
            name="finding",
            field=models.TextField(
                choices=[
                    ("applied", "Applied"),
                    ("pending", "Pending"),
                    ("partial", "Partial"),
                    ("refused", "Refused"),
                    ("not_sent", "Not Sent"),
                    ("unknown", "Unknown"),
                    ("found", "Found"),
                    ("different", "Different"),
                    ("reversed", "Reversed"),
                    ("absent", "Absent"),
                    ("cannot_tell", "Cannot Tell"),
                    ("confirmed", "Confirmed"),
                    ("refuted", "Refuted"),
                    ("disputed", "Disputed"),
                ]
            ),
        ),
        migrations.AlterField(
            model_name="evidence",
            name="source",
            field=models.TextField(
                choices=[
                    ("answer", "Answer"),
                    ("lookup", "Lookup"),
                    ("baseline", "Baseline"),
                    ("webhook", "Webhook"),
                    ("person", "Person"),
                    ("takeover", "Takeover"),
                ]
            ),
        ),
        migrations.AlterField(
            model_name="operation",
            name="alarm",
            field=models.TextField(
                blank=True,
                choices=[
                    ("duplicate", "It happened twice"),
                    ("several_records", "The destination holds more than one record of it"),
                    (
                        "never_sent",
                        "A person confirmed it, but its worker has since reported that it never went through",
                    ),
                    ("reversed", "It failed or was undone at the destination"),
                    ("stuck", "An error in Capyweb keeps it from being followed up. The log has the cause"),
                ],
            ),
        ),
        migrations.AddIndex(
            model_name="evidence",
            index=models.Index(condition=models.Q(("source", "baseline")), fields=["match_key"], name="baseline_key"),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(fields=["destination", "identity", "created_at"], name="operation_identity"),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(
                condition=models.Q(("state", "unknown")), fields=["digest"], name="operation_unknown_content"
            ),
        ),
        migrations.AddIndex(
            model_name="operation",
            index=models.Index(
                condition=models.Q(("delayed", True), ("open", True)), fields=["destination"], name="operation_delayed"
            ),
        ),
    ]
