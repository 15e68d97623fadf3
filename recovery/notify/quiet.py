from datetime import UTC, datetime, time, timedelta
from zoneinfo import ZoneInfo


def end(start: time | None, until: time | None, now: datetime, zone: ZoneInfo) -> datetime:
    """The first moment from `now` on at which the zone's wall clock is outside these quiet hours."""
    if start is None or until is None:
        return now
    moment = now.astimezone(UTC)
    # A minute at a time, because on the night that the clocks change `until` may come twice, or not at all.
    while _is_between(moment.astimezone(zone).time(), start, until):
        moment = moment.replace(second=0, microsecond=0) + timedelta(minutes=1)
    return moment


def _is_between(wall: time, start: time, until: time) -> bool:
    return start <= wall < until if start <= until else not until <= wall < start
