"""Gives the reasons of each stale question their codes, so that its decision stays good whatever their wording."""

import re
from collections.abc import Iterator
from typing import Any

from django.apps.registry import Apps
from django.contrib.postgres.fields import ArrayField
from django.db import migrations, models

_VERSION = r"(?: \(version (?P<number>\d+)\))?"
_CODES = {
    r"Correction (?P<number>\d+) was added by .*": "correction {number}",
    rf"The recipients have changed{_VERSION}": "recipients {number}",
    r"The source (?P<name>.*) can no longer be read, so it may have changed": "unreadable {name}",
    rf"The source (?P<name>.*) has changed{_VERSION}": "source {number} {name}",
    r"It carries an earlier version of (?P<name>.*)": "rewritten {name}",
    r"A similar action was denied: (?P<summary>.*)": "similar_denied {id}",
    r"A similar action has gone through in the meantime: (?P<summary>.*)": "similar_done {id}",
    r"An earlier action was (?P<how>\w+): (?P<summary>.*)": "earlier_{how} {id}",
    r"(?P<name>.*) is no longer a recipient": "former_recipient {name}",
    r".* has been pointed at another account": "account",
    r"A later action for the same recipient or file has gone ahead of it": "overtaken",
}


def codes_of(question: Any, operations: Any) -> list[str]:
    return sorted({code for sentence in question.changes for code in _codes(sentence, question, operations)})


def _codes(sentence: str, question: Any, operations: Any) -> Iterator[str]:
    for pattern, code in _CODES.items():
        if found := re.fullmatch(rf"{pattern}\.", sentence, re.DOTALL):
            named = found.groupdict(default="0")
            if "summary" not in named:
                yield code.format(**named)
            else:
                meant = operations.filter(task=question.task_id, summary=named["summary"])
                yield from (
                    code.format(id=each.id, **named) for each in meant.exclude(id=question.operation_id).only("id")
                )
            return


def add_codes(apps: Apps, schema_editor: object) -> None:
    operations = apps.get_model("ledger", "Operation").objects
    for question in apps.get_model("recovery", "Question").objects.exclude(changes=[]).iterator():
        question.change_codes = codes_of(question, operations)
        question.save(update_fields=["change_codes"])


class Migration(migrations.Migration):
    dependencies = [("recovery", "0008_threads_and_models")]

    operations = [
        migrations.AddField("question", "change_codes", ArrayField(models.TextField(), default=list)),
        migrations.RunPython(add_codes),
    ]
