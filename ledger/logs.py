"""What the log is told of tasks and operations. `capyweb/log_lines.py` writes the lines."""

import logging
from contextvars import ContextVar
from functools import partial

from ledger import writes

_log = logging.getLogger("ledger.activity")
_WARNINGS = {"alarm.raised", "comparison.failed", "task.failed", "task.parked", "task.taken_over"}

_concern: ContextVar[tuple[object, object]] = ContextVar("concern", default=(None, None))


def concern(*, task: object = None, operation: object = None) -> None:
    """Gives these ids to whatever this job or request logs from now on, a library's records included.

    It is no context manager, because an exception is logged long after it has left the block that raised it.
    """
    _concern.set((task, operation))


def concerned() -> dict[str, object]:
    task, operation = _concern.get()
    return {"task_id": task, "operation_id": operation}


def note(name: str, /, **fields: object) -> None:
    """A line to search for by its name. The fields are ids, numbers, names and fixed words, never anyone's prose."""
    level = logging.WARNING if name in _WARNINGS else logging.INFO
    if _log.isEnabledFor(level):
        # Every send comes here twice, and `_log.log` would walk the stack each time to find its caller.
        record = logging.LogRecord(_log.name, level, "", 0, name, None, None)
        record.fields = fields
        _log.handle(record)


def note_on_commit(name: str, /, **fields: object) -> None:
    writes.on_commit(partial(note, name, **fields))
