"""Whether new terms allow nothing that the old ones did not. Where that is hard to tell, they count as wider."""

from ledger.errors import Invalid
from ledger.grants import resources
from ledger.grants.terms import Allowance, Terms


def require_no_wider(new: Terms, old: Terms) -> None:
    """Raises `Invalid`, naming the first of the new terms that is wider."""
    if new.expires_at > old.expires_at:
        raise Invalid("is later than it was. To extend the grant, renew it", field="expires_at")
    if old.max_operations is not None and (new.max_operations is None or new.max_operations > old.max_operations):
        raise Invalid(f"must be {old.max_operations:,} at most. For more, renew the grant", field="max_operations")
    if old.max_amount is not None and new.max_amount is None:
        raise Invalid("cannot be lifted", field="max_amount")
    for currency, amount in (new.max_amount or {}).items():
        if amount > (old.max_amount or {}).get(currency, 0):
            raise Invalid("is more than it was. For more, renew the grant", field=f"max_amount.{currency}")
    budget = resources.Budget()
    scopes = {key: _Scope(new, old, *key) for key in {(each.destination, each.action) for each in new.allow}}
    for position, allowance in enumerate(new.allow):
        scope = scopes[allowance.destination, allowance.action]
        for pattern in allowance.resources:
            if why := scope.why_wider(pattern, budget):
                raise Invalid(why, field=f"allow.{position}.resources")
        if allowance.resources and not allowance.ask_first and scope.asks_less:
            raise Invalid("could let through unasked what now needs approval", field=f"allow.{position}.ask_first")


class _Scope:
    """What the old terms allow for one action."""

    def __init__(self, new: Terms, old: Terms, destination: str, action: str) -> None:
        before, after = old.allowances_for(destination, action), new.allowances_for(destination, action)
        patterns = [pattern for each in before for pattern in each.resources]
        self._all = resources.Patterns(patterns)
        # Only `**` matches all that a wildcard in a narrower pattern could stand for.
        self._open_ended = resources.Patterns(p for p in patterns if p.endswith("/**") and "*" not in p[:-2])
        self.asks_less = not _asking(before) <= _asking(after)

    def why_wider(self, pattern: str, budget: resources.Budget) -> str:
        if resources.ANYTHING in self._all or pattern in self._all:
            return ""
        try:
            is_within = (self._open_ended if "*" in pattern else self._all).match(pattern, budget)
        except resources.TooIntricate:
            return f"the grant's patterns are too intricate to tell whether they covered {pattern}"
        return "" if is_within else f"the grant did not cover {pattern}"


def _asking(allowances: list[Allowance]) -> set[str]:
    return {pattern for each in allowances if each.ask_first for pattern in each.resources}
