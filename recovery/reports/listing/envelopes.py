"""An operation's subject and the names of its recipients. They are part of the message, so only owners see them."""

import json
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.db import connection

from ledger.models import Operation
from recovery.connectors.wording import brief
from recovery.reports.listing.models import StoredEnvelope

_SMALL = 8000  # bytes of arguments, which are quicker to read again than to keep a row for
_LONGEST_SUBJECT = 2000
_MOST_NAMES = 300
_NAMED = re.compile(r'"?([^<>]+?)"? ?<([^<>\s]+)>')

# octet_length takes the size from the value's header, and so fetches nothing.
_READ = f"""
    SELECT operation.id, stored.subject, stored.names,
        CASE WHEN octet_length(arguments_json) <= {_SMALL} THEN arguments_json END
    FROM ledger_operation operation
    LEFT JOIN recovery_storedenvelope stored ON (stored.operation_id, stored.digest) = (operation.id, operation.digest)
    WHERE operation.id = ANY(%s)
"""


@dataclass(frozen=True)
class Envelope:
    subject: str = ""
    names: Mapping[str, str] = field(default_factory=dict)
    """By address, in lower case."""


def of(operation_ids: Collection[UUID], *, keep: bool = False) -> dict[UUID, Envelope]:
    """`keep` stores those of large operations, so that no list has to read megabytes of attachments again."""
    with connection.cursor() as cursor:
        cursor.execute(_READ, [list(operation_ids)])
        rows = cursor.fetchall()
    found = {}
    for operation_id, subject, names, arguments in rows:
        if arguments is not None:
            found[operation_id] = _read(arguments)
        elif subject is not None:
            found[operation_id] = Envelope(subject, json.loads(names))
        else:
            digest, arguments = Operation.objects.values_list("digest", "arguments_json").get(id=operation_id)
            found[operation_id] = envelope = _read(arguments)
            if keep:
                columns = {"digest": digest, "subject": envelope.subject, "names": envelope.names}
                StoredEnvelope.objects.update_or_create(operation_id=operation_id, defaults=columns)
    return found


def _read(arguments_json: str) -> Envelope:
    """It goes by the usual names of the fields, so that it also serves a mail service's API and an agent's own tool."""
    fields = {name.lower(): value for name, value in json.loads(arguments_json, parse_int=str).items()}
    subject = next((each for each in map(fields.get, ("subject", "title", "description")) if isinstance(each, str)), "")
    entries = [entry for name in ("to", "cc", "bcc") for entry in _texts(fields.get(name))]
    named = filter(None, (_NAMED.fullmatch(brief(entry, 1000).strip()) for entry in entries[:_MOST_NAMES]))
    return Envelope(brief(subject, _LONGEST_SUBJECT).strip(), {each[2].lower(): each[1].strip() for each in named})


def _texts(value: Any) -> list[str]:
    return [each for each in (value if isinstance(value, list) else [value]) if isinstance(each, str)]
