"""Keeps the listings current by following the chain of events, so that a send does nothing for them."""

import json
import time

from django.db import connection, transaction

from ledger.models import Head
from ledger.models.tasks import UNFINISHED
from recovery.reports.listing import entries, fragments
from recovery.reports.listing.entries import Entry
from recovery.reports.listing.models import Bookmark

_BATCH = 5000  # events
_RUN_SECONDS = 1  # a long backlog takes several runs, and the worker is free for a takeover in between

_STORE = """
    INSERT INTO recovery_listing AS old
        (task_id, created_at, status, state, text, fragments, owners_text, owners_fragments)
    SELECT * FROM json_to_recordset(%s) AS (
        task uuid, created_at timestamptz, status text, state text,
        text text, fragments integer[], owners_text text, owners_fragments integer[]
    )
    ON CONFLICT (task_id) DO UPDATE
    SET (status, state, text, fragments, owners_text, owners_fragments) = (
        excluded.status, excluded.state,
        excluded.text, excluded.fragments, excluded.owners_text, excluded.owners_fragments
    )
    WHERE (old.status, old.state, old.text, old.owners_text)
       <> (excluded.status, excluded.state, excluded.text, excluded.owners_text)
"""


def position() -> int:
    return _bookmark() or 0


def has_work() -> bool:
    return position() < (_head() or 0)


def run() -> None:
    """Leaves the work to anyone else who is at it."""
    deadline = time.monotonic() + _RUN_SECONDS
    while _follow() and time.monotonic() < deadline:
        pass


def catch_up() -> None:
    while _follow():
        pass


@transaction.atomic
def _follow() -> bool:
    """Says whether more is left."""
    Bookmark.objects.get_or_create(id=1)
    bookmark, end = Bookmark.objects.select_for_update(skip_locked=True).first(), _head() or 0
    if bookmark is None or end <= bookmark.position:
        return False
    last = min(bookmark.position + _BATCH, end)
    # An entry may be newer than `last`. That does no harm: the later event has it read again.
    changed = sorted(entries.changed_between(bookmark.position, last), key=lambda each: each.created_at)
    owners_texts = entries.owners_texts(changed, keep=True)
    rows = [_row(each, owners_texts[each.task_id]) for each in changed]
    with connection.cursor() as cursor:
        cursor.execute(_STORE, [json.dumps(rows, ensure_ascii=False)])
    Bookmark.objects.update(position=last)
    return last < end


def _row(entry: Entry, owners_text: str) -> dict[str, object]:
    found = fragments.of(entry.text)
    return {
        "task": str(entry.task_id),
        "created_at": entry.created_at.isoformat(),
        "status": "" if entry.status in UNFINISHED else entry.status,
        "state": entry.state,
        "text": entry.text,
        "fragments": list(found),
        "owners_text": owners_text,
        "owners_fragments": list(found | fragments.of(owners_text)) if owners_text else [],
    }


def _bookmark() -> int | None:
    return Bookmark.objects.values_list("position", flat=True).first()


def _head() -> int | None:
    return Head.objects.order_by("-position").values_list("position", flat=True).first()
