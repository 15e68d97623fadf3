"""How many of a process's jobs one destination, model or agent may tie up, so that none can starve the rest."""

import threading
from collections import Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from uuid import UUID

from django.db import Error as DatabaseError

from recovery.runtime.wakeups import wake

# A task that was turned away is woken when its turn comes. This is for when the process that knew of it has died.
# It grows with the line, so that a long one does not keep the workers busy with asking again.
_ASK_AGAIN, _FOR_EACH_AHEAD = timedelta(seconds=10), timedelta(milliseconds=50)


class Busy(Exception):
    def __init__(self, retry_after: timedelta) -> None:
        self.retry_after = retry_after


class Share:
    def __init__(self, size: int) -> None:
        self.size = size
        self._lock = threading.Lock()
        self._taken: Counter[object] = Counter()
        self._lines: defaultdict[object, dict[UUID, None]] = defaultdict(dict)  # in the order of arrival

    def has_room(self, whose: object) -> bool:
        return self._taken[whose] < self.size

    @contextmanager
    def taken(self, whose: object, *, by_task: UUID | None = None) -> Iterator[None]:
        """Raises `Busy` if all of it is in use, and then wakes that task when its turn has come."""
        with self._lock:
            line = self._lines[whose]
            if not self.has_room(whose):
                line.update({by_task: None} if by_task else {})
                raise Busy(_ASK_AGAIN + _FOR_EACH_AHEAD * len(line))
            self._taken[whose] += 1
            if by_task:
                line.pop(by_task, None)
        try:
            yield
        finally:
            with self._lock:
                self._taken[whose] -= 1
                if following := next(iter(line), None):
                    del line[following]
            with suppress(DatabaseError):
                wake([following] if following else [])


# Out of `runner.MOST_JOBS`. It takes four hung destinations to use up an agent's share, which leaves room for others.
agents, sends, lookups, models = Share(256), Share(64), Share(16), Share(8)
