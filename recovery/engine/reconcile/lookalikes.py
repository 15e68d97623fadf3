"""Whether a record that only matches an operation's content is that operation's. It reads and writes nothing.

It is if it was shown not to be there before the first attempt, and no other operation has claimed it or still could.
Last week's issue with the same title is not.
"""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from hashlib import sha256

from recovery.connectors.results import CannotTell, Conclusion, Found, Lookalikes, best_of

_NO_BASELINE = "A record matches, but Capyweb could not see beforehand whether it was already there."
_NO_IDS = "Records matched before it was sent, and they have no id by which to tell a new one."
_CHANGED = "No new record matches, but one that matched before it was sent has changed or gone since."
_CONTESTED = "A new record matches, but it may be that of another action with the same content."
_LATE = "A record matches, but it showed so long after the try that it may be someone else's."
_TOO_MANY = "More new records match than Capyweb can have made, so it cannot tell whether one is its own."

Baseline = Mapping[str, str]
"""The records that matched before the first attempt: a digest of each, by its id."""


@dataclass(frozen=True, kw_only=True)
class Rival:
    """Another operation that the same records would match."""

    reference: str = ""
    """The record that it has claimed."""
    may_claim: bool = False
    """It may have made a record since our baseline, and does not know which."""
    baseline: Baseline = field(default_factory=dict)


@dataclass(frozen=True, kw_only=True)
class Claimant:
    baseline: Baseline | None
    """None if that look failed, or was never made."""
    reference: str = ""
    """The record that it has already claimed."""
    disputed: Collection[str] = ()
    """Records that an owner has said are not its own."""
    requests: int = 1
    is_late: bool = False
    rivals: Sequence[Rival] = ()


def baseline_of(seen: Lookalikes) -> Baseline | None:
    return {record.reference: sha256(record.body).hexdigest() for record in seen.records} if seen.is_whole else None


def conclude(seen: Lookalikes, claimant: Claimant) -> Conclusion:
    if known := [record for record in seen.records if record.reference and record.reference == claimant.reference]:
        return best_of(known)
    if claimant.baseline is None:
        return CannotTell(_NO_BASELINE) if seen.records else seen.otherwise
    if "" in claimant.baseline:
        return CannotTell(_NO_IDS)

    taken = {*claimant.baseline, *claimant.disputed, *(rival.reference for rival in claimant.rivals)} - {""}
    new = [record for record in seen.records if record.reference not in taken]
    if not new:
        now = {(record.reference, sha256(record.body).hexdigest()) for record in seen.records}
        return seen.otherwise if claimant.baseline.items() <= now else CannotTell(_CHANGED)
    if any(_may_be_theirs(record, rival) for record in new for rival in claimant.rivals):
        return CannotTell(_CONTESTED)
    if claimant.is_late:
        return CannotTell(_LATE)
    if len(new) > claimant.requests:
        return CannotTell(_TOO_MANY)
    found = best_of(new)
    return replace(found, summary=f"{found.summary} It matches, and was not there before it was sent.")


def _may_be_theirs(record: Found, rival: Rival) -> bool:
    return rival.may_claim and not (record.reference and record.reference in rival.baseline)
