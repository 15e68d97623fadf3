"""Holding attempts against their grants once more, from the record alone."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from decimal import Decimal
from uuid import UUID

from django.db.models import QuerySet

from ledger.grants import coverage
from ledger.grants.coverage import Gap, Need
from ledger.models import Attempt, Basis, Change, Grant, GrantVersion
from ledger.models.operations import NEVER_ARRIVED, ORIGINAL

# What was left of a limit at the time is not on record. The totals are, and `_is_overdrawn` looks at those.
_LIMITS = {Gap.OPERATIONS, Gap.AMOUNT}
# Thousands are examined for one page, and to load whole rows takes longer than to examine them.
_COLUMNS = (
    *("began_at", "grant_version", "operation__destination__name", "operation__task__created_at"),
    *(f"operation__{column}" for column in ("action", "resources", "amount", "currency", "effects")),
)


@dataclass(frozen=True)
class Examined:
    task_id: UUID
    unauthorized: bool
    beyond_start: bool
    """It needed more than the authority that its task started with, whether or not an owner gave that."""


def that_may_have_arrived(attempts: QuerySet[Attempt]) -> QuerySet[Attempt]:
    possible = attempts.exclude(ending__in=NEVER_ARRIVED)
    return possible.exclude(worker=ORIGINAL, cleared_by__in=Basis.values)


def examine(attempts: QuerySet[Attempt], *, most: int | None = None) -> list[Examined]:
    """One for each attempt, the newest first. A grant that is overdrawn is laid to its newest attempt.

    An assumed attempt gets none: what authority the original had after the backup is not on record.
    """
    rows = attempts.exclude(worker=ORIGINAL).select_related("operation__destination", "operation__task").order_by("-id")
    found = list(rows.only(*_COLUMNS)[:most])
    used = GrantVersion.objects.filter(id__in={attempt.grant_version_id for attempt in found})
    histories: dict[UUID, list[GrantVersion]] = defaultdict(list)
    for version in GrantVersion.objects.filter(grant__in=used.values("grant")).select_related("grant"):
        histories[version.grant_id].append(version)
    versions = {version.id: version for history in histories.values() for version in history}

    assumed = Attempt.objects.filter(worker=ORIGINAL, cleared_by="", grant_version__in=list(versions))
    # Grants whose totals are not to be judged, or not again. An assumed attempt reserves past any limit.
    passed_over = set(assumed.values_list("grant_version__grant", flat=True))
    examined = []
    for attempt in found:
        version = versions[attempt.grant_version_id]
        history = histories[version.grant_id]
        limits_hold = version.grant_id not in passed_over and all(each.change != Change.AUTHORIZED for each in history)
        unauthorized = bool(_gaps(attempt, version, history)) or (limits_hold and _is_overdrawn(version.grant, history))
        beyond_start = unauthorized or _is_beyond_start(attempt, version, history)
        examined.append(Examined(attempt.operation.task_id, unauthorized, beyond_start))
        passed_over.add(version.grant_id)
    return examined


def _gaps(attempt: Attempt, version: GrantVersion, history: Sequence[GrantVersion]) -> set[Gap]:
    """Under the terms that stood when it began, whichever version it cites."""
    base = _base(each for each in history if each.number <= version.number or each.created_at < attempt.began_at)
    is_authorized = version.number > base.number and version.operation_id == attempt.operation_id
    holds = is_authorized and version.until is not None and attempt.began_at < version.until
    return _gaps_under(base, attempt) - {Gap(gap) for gap in version.waives if holds}


def _is_beyond_start(attempt: Attempt, version: GrantVersion, history: Sequence[GrantVersion]) -> bool:
    """An agent's task starts with the terms that it asked for, once they are issued."""
    start = _base(each for each in history if each.number == 1 or each.created_at <= attempt.operation.task.created_at)
    if version.change == Change.AUTHORIZED:
        return True
    return version != start and bool(
        _gaps_under(start, attempt) - {Gap.REQUESTED} or _is_overdrawn(start.grant, [start])
    )


def _base(versions: Iterable[GrantVersion]) -> GrantVersion:
    return [each for each in versions if each.change != Change.AUTHORIZED][-1]


def _gaps_under(base: GrantVersion, attempt: Attempt) -> set[Gap]:
    need = Need(operation=attempt.operation, effects=attempt.operation.effects)
    return set(coverage.gaps_in(base.grant, base, need, attempt.began_at)) - _LIMITS


def _is_overdrawn(grant: Grant, versions: Sequence[GrantVersion]) -> bool:
    """More is used than any of these versions allowed."""
    terms = [coverage.terms_of(version) for version in versions]
    if all(each.max_operations is not None and grant.operations_used > each.max_operations for each in terms):
        return True
    return any(
        all(Decimal(amount) > (each.max_amount or {}).get(currency, 0) for each in terms)
        for currency, amount in grant.amounts_used.items()
    )
