import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("ledger", "0005_twins_and_proof"),
        ("recovery", "0004_restores"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.CreateModel(
            name="ActionCall",
            fields=[
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("is_origin", models.BooleanField()),
                ("business_key", models.TextField(blank=True)),
                ("digest", models.TextField()),
            ],
            options={
                "ordering": ["id"],
            },
        ),
        migrations.RemoveIndex(
            model_name="premise",
            name="premise_identity",
        ),
        migrations.RemoveField(
            model_name="premise",
            name="identity",
        ),
        migrations.AddField(
            model_name="question",
            name="twin",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="ledger.operation",
            ),
        ),
        migrations.AddField(
            model_name="question",
            name="twin_reason",
            field=models.TextField(
                blank=True,
                choices=[
                    ("cannot_tell", "The destination cannot tell whether it happened."),
                    ("sender_alive", "The worker that was sending it has stopped responding, and may still send it."),
                    ("may_yet_apply", "The destination failed while it was working on it, and may still finish it."),
                    (
                        "too_many",
                        "Three attempts have ended without an answer, so Capyweb will not try again by itself.",
                    ),
                    ("other_content", "The destination has a record of it, but not of all that was sent."),
                    ("contradicted", "The destination said that it worked, but its own records disagree."),
                    ("partial", "The destination accepted only a part of it."),
                    ("unverified", "The destination accepted it, but Capyweb has been unable to check the result."),
                    ("setup", "It could not be sent, and waiting will not help. Check the destination's settings."),
                    ("unreachable", "The destination has not taken it in an hour of trying."),
                    ("ask_first", "The grant says to ask before this is sent."),
                    ("stale", "Things have changed since this was planned."),
                    ("disputed", "It was recorded as settled, and an owner has said that this is wrong."),
                    ("may_repeat", "It may repeat an action that has already been done."),
                    ("second_one", "The agent knows that this has been done, and asks to do it a second time."),
                    (
                        "put_back",
                        "The same was done earlier, and something else since. It may be a replay, or be meant.",
                    ),
                    ("after_denial", "An action like this one was denied or stopped."),
                    ("other_agent", "Another agent or task has called for the same action."),
                    ("same_as_unknown", "The same content was sent under another key, and its outcome was in doubt."),
                    ("restored", "The destination cannot tell whether it was sent after the backup."),
                    ("may_be_reworded", "The model may have sent this in other words after the backup was made."),
                    ("grant", "The grant does not cover it."),
                ],
                db_default="",
                default="",
            ),
        ),
        migrations.AddField(
            model_name="toolcall",
            name="other_content",
            field=models.BooleanField(db_default=False, default=False),
        ),
        migrations.AlterField(
            model_name="question",
            name="reason",
            field=models.TextField(
                choices=[
                    ("cannot_tell", "The destination cannot tell whether it happened."),
                    ("sender_alive", "The worker that was sending it has stopped responding, and may still send it."),
                    ("may_yet_apply", "The destination failed while it was working on it, and may still finish it."),
                    (
                        "too_many",
                        "Three attempts have ended without an answer, so Capyweb will not try again by itself.",
                    ),
                    ("other_content", "The destination has a record of it, but not of all that was sent."),
                    ("contradicted", "The destination said that it worked, but its own records disagree."),
                    ("partial", "The destination accepted only a part of it."),
                    ("unverified", "The destination accepted it, but Capyweb has been unable to check the result."),
                    ("setup", "It could not be sent, and waiting will not help. Check the destination's settings."),
                    ("unreachable", "The destination has not taken it in an hour of trying."),
                    ("ask_first", "The grant says to ask before this is sent."),
                    ("stale", "Things have changed since this was planned."),
                    ("disputed", "It was recorded as settled, and an owner has said that this is wrong."),
                    ("may_repeat", "It may repeat an action that has already been done."),
                    ("second_one", "The agent knows that this has been done, and asks to do it a second time."),
                    (
                        "put_back",
                        "The same was done earlier, and something else since. It may be a replay, or be meant.",
                    ),
                    ("after_denial", "An action like this one was denied or stopped."),
                    ("other_agent", "Another agent or task has called for the same action."),
                    ("same_as_unknown", "The same content was sent under another key, and its outcome was in doubt."),
                    ("restored", "The destination cannot tell whether it was sent after the backup."),
                    ("may_be_reworded", "The model may have sent this in other words after the backup was made."),
                    ("grant", "The grant does not cover it."),
                ]
            ),
        ),
        migrations.AddField(
            model_name="actioncall",
            name="agent",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.AddField(
            model_name="actioncall",
            name="follows",
            field=models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.PROTECT,
                related_name="+",
                to="ledger.operation",
            ),
        ),
        migrations.AddField(
            model_name="actioncall",
            name="operation",
            field=models.ForeignKey(
                on_delete=django.db.models.deletion.PROTECT, related_name="calls", to="ledger.operation"
            ),
        ),
        migrations.AddIndex(
            model_name="actioncall",
            index=models.Index(
                condition=models.Q(("agent__isnull", False)), fields=["agent", "business_key"], name="call_key"
            ),
        ),
    ]
