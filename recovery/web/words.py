"""Times, lists, counts and sums as a person would say them."""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from decimal import Decimal

from django.utils import timezone
from django.utils.dateformat import format as format_date
from django.utils.text import get_text_list

from ledger.costs import Total
from ledger.models import Operation, Unpriced
from ledger.money import totals


def when(moment: datetime) -> str:
    """In the viewer's time zone, with as much of the date as is needed."""
    local, today = timezone.localtime(moment), timezone.localdate()
    if local.date() == today:
        return format_date(local, "H:i")
    return format_date(local, "D j M H:i" if local.year == today.year else "j M Y H:i")


def age(moment: datetime) -> str:
    elapsed = timezone.now() - moment
    return f"{span(elapsed)} ago" if elapsed >= timedelta(minutes=1) else "just now"


def span(elapsed: timedelta) -> str:
    """In its largest unit, rounded down."""
    for unit, length in ("day", timedelta(days=1)), ("hour", timedelta(hours=1)), ("minute", timedelta(minutes=1)):
        if elapsed >= length:
            return count(elapsed // length, unit)
    return count(max(elapsed // timedelta(seconds=1), 0), "second")


def count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(items: Sequence[str], *, most: int = 4) -> str:
    shown = list(items) if len(items) <= most else [*items[: most - 1], f"{len(items) - most + 1} more"]
    return str(get_text_list(shown, "and"))


def total(operations: Iterable[Operation]) -> str:
    return ", ".join(map(str, totals(operation.money for operation in operations)))


def figure(number: Decimal | None, *, places: int = 0) -> str:
    """To two decimals, or to three digits that count where it is small: a call to a model may cost 0.000132."""
    if number is None:
        return "unknown"
    whole, _, fraction = f"{number:,.{max(2, 2 - number.adjusted()) if number else 2}f}".partition(".")
    return f"{whole}.{fraction.rstrip('0').ljust(places, '0')}".rstrip(".")


def spend(total: Total) -> str:
    """Such as "1.20 USD and 0.30 EUR", "at least 1.20 USD" or "unknown"."""
    known = listed([f"{figure(each.amount, places=2)} {each.currency}" for each in total.money], most=20)
    if total.unknown:
        return f"at least {known}" if any(total.amounts.values()) else "unknown"
    return known or "nothing"


def unknown_parts(total: Total) -> str:
    """Such as "3 uses where no price was set"."""
    return "; ".join(f"{count(uses, 'use')} where {Unpriced(why).label}" for why, uses in total.unknown.most_common())
