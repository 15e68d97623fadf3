"""What one of the API's records says, whether it came as an answer, from a lookup or by webhook."""

from collections.abc import Mapping
from functools import partial
from typing import Any

from ledger import exact_json
from ledger.errors import Invalid
from recovery.connectors.http.conditions import placeholders_in, unmet
from recovery.connectors.http.config import Config, Verdicts
from recovery.connectors.http.placeholders import MISSING, Scope, pick, resolve
from recovery.connectors.results import Found
from recovery.connectors.wording import listed

Record = Mapping[str, Any]


def check_verdicts(settings: Verdicts, scope: Scope) -> None:
    """Raises `Invalid` if a record could never be compared with these arguments."""
    for conditions in settings.verdicts.values():
        for name in placeholders_in(conditions):
            resolve(name, scope)


def judge(verdicts: Verdicts, record: Record, scope: Scope, *, reference_field: str | None) -> Found:
    """What the record means, if it is the operation's."""
    body = exact_json.dumps(record).encode()  # the rest of a list is other people's business
    found = partial(Found, body=body, reference=reference_in(record, reference_field))
    if verdicts.reversed and not unmet(verdicts.reversed, record, scope):
        return found("reversed", "The destination's record shows that it failed or was undone.")
    if verdicts.pending and not unmet(verdicts.pending, record, scope):
        return found("pending", "The destination has a record of it, and is still working on it.")
    if differing := unmet(verdicts.expect, record, scope):
        return found("different", f"The destination has a record of it, which differs in {listed(differing)}.")
    return found("applied", "The destination has a record of it.")


def meets_failure(config: Config, record: Record, scope: Scope) -> bool:
    return bool(config.failure) and not unmet(config.failure, record, scope)


def shows_failure(config: Config, record: Record, scope: Scope) -> bool:
    """A service may keep a record of a request that failed. That record has an id, and confirms nothing.

    `success` describes an answer, so a record need not have its fields, and the lookup's `expect` overrides it.
    """
    expected = config.lookup.expect if config.lookup else {}
    held = {path: each for path, each in config.success.items() if pick(record, path) is not MISSING}
    denied = [name for name in ("ok", "success") if record.get(name) is False]
    return meets_failure(config, record, scope) or bool({*unmet(held, record, scope), *denied} - expected.keys())


def reads_as_a_no(config: Config, document: Any, scope: Scope) -> bool:
    """Some APIs answer a lookup with 200 and say "no such thing" in the body, in one of a few usual ways."""
    if not isinstance(document, dict):
        return document is None or document is False
    if meets_failure(config, document, scope):
        return True
    if reference_in(document, config.reference_field) and "jsonrpc" not in document:
        return False
    is_hollow = bool(document) and not any(document.values())
    has_error = bool(document.get("error") or document.get("errors"))
    denies = any(document.get(name) is False for name in ("ok", "success", "found", "exists"))
    return is_hollow or has_error or denies


def reference_in(record: Any, field: str | None) -> str:
    value = pick(record, field) if field else None
    return str(value) if isinstance(value, str | int) and not isinstance(value, bool) else ""


def read_json(body: bytes) -> Any:
    try:
        return exact_json.loads(body)
    except Invalid:
        return MISSING
