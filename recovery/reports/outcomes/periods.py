"""The days that a figure covers, both ends included, in the instance's time zone."""

from bisect import bisect_right
from dataclasses import dataclass
from datetime import date, datetime, time, timedelta
from functools import cached_property

from django.db.models import DateField, Q
from django.db.models.functions import Trunc
from django.utils.dateformat import format as format_date

from ledger import zones
from ledger.errors import Invalid

_USUAL_DAYS = 30
_YEARS = range(2000, 2200)


@dataclass(frozen=True)
class Period:
    first: date
    last: date

    @classmethod
    def parse(cls, first: str, last: str) -> "Period":
        """Either may be blank. With neither, it is the last 30 days."""
        end = _date(last, "to") if last else zones.instance_day()
        start = _date(first, "from") if first else end - timedelta(days=_USUAL_DAYS - 1)
        if start > end:
            raise Invalid(f"must not be after the last day, {end}", field="from")
        return cls(start, end)

    def __str__(self) -> str:
        return " to ".join(dict.fromkeys(format_date(day, "j M Y") for day in (self.first, self.last)))

    def __contains__(self, day: date) -> bool:
        return self.first <= day <= self.last

    def covers(self, column: str) -> Q:
        days = self.first, self.last + timedelta(days=1)
        start, end = (datetime.combine(day, time(), zones.of_instance()) for day in days)
        return Q(**{f"{column}__gte": start, f"{column}__lt": end})

    @property
    def unit(self) -> str:
        """What one bar of a chart stands for."""
        days = (self.last - self.first).days
        return "day" if days < 62 else "week" if days < 366 else "month" if days < 5 * 366 else "year"

    @cached_property
    def buckets(self) -> list[date]:
        """The first day of each unit, which for the first may lie before the period."""
        days = (self.first + timedelta(days=number) for number in range((self.last - self.first).days + 1))
        return list(dict.fromkeys(map(self._start_of, days)))

    @property
    def labels(self) -> list[str]:
        pattern = {"month": "M Y", "year": "Y"}.get(self.unit, "j M")
        return [format_date(max(day, self.first), pattern) for day in self.buckets]

    def bucket(self, column: str) -> Trunc:
        """For a query to group by. Its values are among `buckets`."""
        return Trunc(column, self.unit, output_field=DateField(), tzinfo=zones.of_instance())

    def bucket_of(self, day: date) -> date:
        return self.buckets[bisect_right(self.buckets, day) - 1]

    def _start_of(self, day: date) -> date:
        week = day - timedelta(days=day.weekday())
        return {"day": day, "week": week, "month": day.replace(day=1), "year": day.replace(month=1, day=1)}[self.unit]


def _date(text: str, field: str) -> date:
    try:
        if (day := date.fromisoformat(text)).year in _YEARS:
            return day
    except ValueError:
        pass
    raise Invalid(f"must be a date such as 2026-11-30, in the years {_YEARS[0]} to {_YEARS[-1]}", field=field)
