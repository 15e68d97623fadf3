"""Adds committed events to the chain, and signs its head. A writer waits for nothing that a sealer holds."""

import time

from cryptography.hazmat.primitives.asymmetric.ed25519 import Ed25519PrivateKey
from django.db import connection, transaction
from django.db.models import Max

from ledger import clock, vault
from ledger.models import Head, SigningKey, Unsealed
from ledger.sealing import chain
from ledger.sealing.signatures import SignedHead

EVENT_COLUMNS = """
    e.id, to_char(e.at AT TIME ZONE 'UTC', 'YYYY-MM-DD"T"HH24:MI:SS.US"Z"'), e.name, e.actor,
    e.task_id::text, e.operation_id::text, e.grant_id::text, e.data::text
"""
"""Those of `chain.StoredEvent`, from `ledger_event e`."""

_LOCK = int.from_bytes(b"seal"), 0  # a key in two parts cannot collide with a presence lock
_BATCH = 1000
_RUN_SECONDS = 3  # a long backlog takes several runs, and the worker is free for a takeover in between

_TAKE = f"""
    WITH taken AS (
        DELETE FROM ledger_unsealed
        WHERE event_id = ANY(ARRAY(SELECT event_id FROM ledger_unsealed ORDER BY event_id LIMIT %s))
        RETURNING event_id
    )
    SELECT e.at, {EVENT_COLUMNS} FROM ledger_event e WHERE e.id = ANY(ARRAY(SELECT event_id FROM taken)) ORDER BY e.id
"""
_ADD = "COPY ledger_seal (position, event_id, hash, filed_at) FROM STDIN"


def has_work() -> bool:
    return Unsealed.objects.exists()


def run() -> None:
    """Leaves the work to any other sealer that is at it."""
    deadline = time.monotonic() + _RUN_SECONDS
    while _seal_batch(wait=False) == _BATCH and time.monotonic() < deadline:
        pass


def catch_up() -> None:
    """Returns once every event that had committed before the call is sealed."""
    last = Unsealed.objects.aggregate(last=Max("event"))["last"] or 0
    while Unsealed.objects.filter(pk__lte=last).exists():
        _seal_batch(wait=True)


def signing_key() -> Ed25519PrivateKey:
    """It lives in the database, encrypted, so every machine has the same one. Its first use makes it."""
    fresh = vault.encrypt(Ed25519PrivateKey.generate().private_bytes_raw().hex())
    stored, _ = SigningKey.objects.get_or_create(id=1, defaults={"encrypted": fresh})
    return Ed25519PrivateKey.from_private_bytes(bytes.fromhex(vault.decrypt(stored.encrypted)))


@transaction.atomic
def _seal_batch(*, wait: bool) -> int:
    with connection.cursor() as cursor:
        cursor.execute(f"SELECT pg_{'' if wait else 'try_'}advisory_xact_lock(%s, %s)", _LOCK)
        if cursor.fetchone()[0] is False:
            return 0
        cursor.execute(_TAKE, [_BATCH])
        if not (rows := cursor.fetchall()):
            return 0
        link, filed_at = chain.ORIGIN, rows[0][0]
        if head := Head.objects.last():
            link, filed_at = chain.Link(head.position, bytes(head.hash)), head.filed_at
        with connection.wrap_database_errors, cursor.copy(_ADD) as seals:
            for at, *columns in rows:
                event = chain.StoredEvent(*columns)
                link, filed_at = link.then(chain.content_of(event)), max(filed_at, at)
                seals.write_row((link.position, event.id, link.hash, filed_at))
    now = clock.now()
    document = SignedHead.write(link.as_json(), key=signing_key(), at=now)
    Head.objects.create(position=link.position, hash=link.hash, filed_at=filed_at, signed_at=now, document=document)
    return len(rows)
