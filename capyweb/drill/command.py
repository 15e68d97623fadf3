"""`capyweb drill`: its options, its progress, its table and its exit status."""

import json
import sys
from datetime import UTC, datetime
from pathlib import Path

import platformdirs

from capyweb.drill import soak, throwaway
from capyweb.errors import SetupError
from capyweb.up.stopping import stop_on_signals


def run_soak(*, tasks: int, seed: int, output: Path | None, as_json: bool) -> None:
    folder, stop = _results_folder(output), stop_on_signals()
    throwaway.forget_the_environment()
    _say(f"Starting a throwaway instance for {tasks:,} tasks, with seed {seed}. Raw results go to {folder}")
    totals = soak.run(folder, seed=seed, tasks=tasks, stop=stop, say=_say)
    print(json.dumps(totals))


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)


def _results_folder(named: Path | None) -> Path:
    folder = (
        named or platformdirs.user_state_path("capyweb-drills") / f"{datetime.now(UTC):%Y%m%dT%H%M%S.%f}"
    ).resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise SetupError(f"{folder} is not empty. Name a new folder with --output.")
    except OSError as error:
        raise SetupError(f"Cannot keep results in {folder}: {error.strerror}. Name a folder with --output.") from None
    return folder
