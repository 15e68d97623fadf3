"""`capyweb solve`. Django must be set up first."""

import json
import sys
from pathlib import Path

from capyweb import keys
from capyweb.data_folder import DataFolder
from capyweb.errors import SetupError
from capyweb.up import binaries
from ledger.errors import Invalid
from recovery.agent.dialogue import endpoints
from recovery.agent.skills import problems
from recovery.agent.skills.models import Found
from recovery.agent.skills.problems import Problem
from recovery.agent.skills.sandbox import running
from recovery.agent.skills.solving import ModelFailed, Solution, Solver


def solve(file: Path, *, model: str, as_json: bool, folder: DataFolder) -> None:
    """Nothing is spent until the whole file has been read, and the sandbox has been seen to work."""
    listed, solutions = _read(file), []
    try:
        solver = Solver(endpoints.named(model))
    except Invalid:
        raise SetupError(f"There is no model named {model}. Add it under Settings, or with POST /models.") from None
    keys.require(folder)
    binaries.provide_bubblewrap()
    try:
        running.require()
        for problem in listed:
            solutions.append(solution := solver.solve(problem))
            print(f"{problem.problem_id}: {_said(solution)}", file=sys.stderr if as_json else sys.stdout, flush=True)
    except (running.Unavailable, ModelFailed) as error:
        kept = f" It stopped after {len(solutions)} of {len(listed)} problems. What was verified is kept."
        raise SetupError(f"{error}{kept if solutions else ''}") from None

    verified = sum(each.skill is not None for each in solutions)
    summary = {
        "verified": verified,
        "rejected": len(solutions) - verified,
        "cache_hits": sum(each.found != Found.MISS for each in solutions),
        "model_calls": solver.model_calls,
    }
    sentence = (
        "{verified} verified, {cache_hits} of them from the cache. {rejected} rejected. Model calls: {model_calls}."
    )
    print(json.dumps(summary) if as_json else sentence.format_map(summary))


def _read(file: Path) -> list[Problem]:
    try:
        with file.open("rb") as opened:
            return problems.read_lines(opened.read(problems.MAX_FILE_BYTES + 1))
    except OSError as error:
        raise SetupError(f"Cannot read {file}: {error.strerror}.") from None
    except Invalid as error:
        raise SetupError(f"{file}: {error}") from None


def _said(solution: Solution) -> str:
    if solution.skill is None:
        return f"rejected. {solution.why_not}"
    how = f"Written at try {solution.skill.tries}" if solution.found == Found.MISS else solution.found.label
    return f"verified. {how}."
