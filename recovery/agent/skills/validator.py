"""Judging a program by its cases, and by nothing else. An expected output is never given to the sandbox."""

import builtins
import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from ledger import exact_json
from ledger.errors import Invalid
from recovery.agent.skills import comparing
from recovery.agent.skills.models import Verdict
from recovery.agent.skills.problems import Case, Problem
from recovery.agent.skills.sandbox import running
from recovery.agent.skills.sandbox.running import Ending, Run
from recovery.connectors.wording import brief
from recovery.runtime import runner

_CASES_TRACED = 3
_VALUE_SHOWN = 500
_EXCEPTION = re.compile(r"^(?:\w+\.)*(\w+)(?::|$)", re.MULTILINE)
_LIBRARY_EXCEPTIONS = ("JSONDecodeError", "InvalidOperation", "DivisionByZero", "StatisticsError")


@dataclass(frozen=True)
class Flaw:
    """What is wrong with a program, as one run or all its cases showed it."""

    verdict: Verdict
    pattern: str
    """It quotes no value."""
    trace: str


@dataclass(frozen=True)
class Judgment:
    flaw: Flaw | None
    passed: int = 0


def validate(program: str, problem: Problem, *, after_each: Callable[[Run], None] = lambda _: None) -> Judgment:
    """Each case is a fresh run. Raises `Unavailable`, and whatever `after_each` raises to call it off."""
    flaws, passed = [], 0
    for number, case in enumerate(problem.cases, 1):
        with runner.waiting():
            run = running.run(program, exact_json.dumps(case.input).encode() + b"\n")
        after_each(run)
        if flaw := _flaw_in(run, case):
            flaws.append((number, case, flaw))
            if flaw.verdict == Verdict.TIME:  # the rest might take as long, each, and could change nothing
                break
        else:
            passed += 1
    if not flaws:
        return Judgment(None, passed)
    traces = [
        f"Case {number}\nInput: {_shown(case.input)}\nExpected: {_shown(case.expected)}\n{flaw.trace}"
        for number, case, flaw in flaws[:_CASES_TRACED]
    ]
    first = flaws[0][2]
    return Judgment(Flaw(first.verdict, first.pattern, "\n\n".join(traces)), passed)


def answer(run: Run) -> Any | Flaw:
    """The one JSON value that a clean run printed."""
    if run.ending != Ending.CLEAN:
        pattern = exception_in(run) or f"It {run.how}"
        return Flaw(Verdict(run.ending), pattern, f"It {run.how}.\n{run.errors}".strip())
    try:
        return exact_json.loads(run.output)
    except Invalid as error:
        pattern = "It printed something other than one JSON value" if run.output.strip() else "It printed nothing"
        start = run.output[:_VALUE_SHOWN].decode(errors="replace")
        return Flaw(Verdict.NOT_JSON, pattern, f"Printed: {start!r}\nThat {error.message}.")


def exception_in(run: Run) -> str:
    """The kind of exception that ended it. Only well-known names count, since the rest may be someone's data."""
    if run.ending != Ending.CRASHED:
        return ""
    names: list[str] = _EXCEPTION.findall(run.errors)
    known = (name for name in reversed(names) if name in _LIBRARY_EXCEPTIONS or _is_built_in_exception(name))
    return next(known, "")


def _is_built_in_exception(name: str) -> bool:
    found = getattr(builtins, name, None)
    return isinstance(found, type) and issubclass(found, BaseException)


def _flaw_in(run: Run, case: Case) -> Flaw | None:
    if isinstance(printed := answer(run), Flaw):
        return printed
    if differs := comparing.difference(case.expected, printed):
        where = f", at {brief(exact_json.dumps(differs.path), 200)}" if differs.path else ""
        return Flaw(Verdict.WRONG, differs.pattern, f"Printed: {_shown(printed)}\n{differs.pattern}{where}.")
    return None


def _shown(value: Any) -> str:
    text = exact_json.dumps(value)
    return text if len(text) <= _VALUE_SHOWN else f"{text[:_VALUE_SHOWN]}…"
