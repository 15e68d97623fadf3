"""Lets two threads of a process use the database at a time, unless they are slow.

Python runs one thread at a time. More of them only interrupt each other and queue for the same grant's row: with ten at
once, a call took half as long again. A thread that keeps its connection for long, as an export does, stops counting.
"""

import threading
import time
from collections import deque

_AT_ONCE = 2
_TURN_SECONDS = 0.1

_lock = threading.Lock()
_line: deque[threading.Event] = deque()
_began: dict[threading.Event, float] = {}


def take() -> threading.Event:
    """Returns once it is this thread's turn, with what to pass to `end`."""
    with _lock:
        _line.append(turn := threading.Event())
        _admit()
        # Those at the front notice a turn that has run out. A crowd behind them need not keep waking to look.
        patience = _TURN_SECONDS * min(len(_line), 10)
    while not turn.wait(patience):
        with _lock:
            _admit()
    return turn


def end(turn: threading.Event) -> None:
    with _lock:
        _began.pop(turn, None)
        _admit()


def _admit() -> None:
    now = time.monotonic()
    for turn in [each for each, began in _began.items() if now - began > _TURN_SECONDS]:
        del _began[turn]
    while _line and len(_began) < _AT_ONCE:
        _began[turn := _line.popleft()] = now
        turn.set()
