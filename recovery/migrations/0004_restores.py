from django.db import migrations, models


class Migration(migrations.Migration):
    dependencies = [
        ("recovery", "0003_listing"),
    ]

    operations = [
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
                    ("stale", "Things have changed since the model planned this."),
                    ("restored", "The destination cannot tell whether it was sent after the backup."),
                    ("may_be_reworded", "The model may have sent this in other words after the backup was made."),
                    ("grant", "The grant does not cover it."),
                ]
            ),
        ),
    ]
