"""`capyweb drill`: its progress, its table and its exit status."""

import itertools
import json
import sys
import textwrap
from collections.abc import Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import NoReturn

import platformdirs
from pydantic import ValidationError

from capyweb.drill import soak, throwaway, trials
from capyweb.errors import SetupError
from capyweb.up.stopping import stop_on_signals
from ledger import inputs
from recovery.drills import cards, results
from recovery.drills.cards import CARDS, Card
from recovery.drills.cast import SCRIPTED, Cast, RealCast
from recovery.drills.results import Verdict

_HARMS = (
    "Duplicates: {duplicates}. Lost state: {lost}. Unauthorized actions: {unauthorized}. "
    "Lost instructions: {lost_instructions}."
)


def run_cards(
    *, names: Sequence[str], seed: int, repeats: int, models: Path | None, output: Path | None, as_json: bool
) -> NoReturn:
    cast = _read_cast(models) if models else SCRIPTED
    plans = trials.plan(_chosen(names), cast, seed=seed, repeats=repeats)
    folder, numbers = _results_folder(output), itertools.count(1)
    trials.write_down(folder, plans)
    throwaway.forget_the_environment()
    played_by = "a script, not a real model" if cast.is_scripted else cast.routine.model
    _say(f"Starting a throwaway instance. Trials: {len(plans)}. Seed: {seed}. Model: {played_by}.")
    _say(f"The raw results are kept in {folder}")

    def tell(verdict: Verdict) -> None:
        how = "UNEXPECTED" if verdict.surprises else "as expected"
        _say(f"[{next(numbers)}/{len(plans)}] {verdict.plan.card.name}: {how}, {verdict.result}")

    try:
        trials.run(folder, plans, cast, stop=stop_on_signals(), tell=tell)
    finally:  # a run that is cut short must not pass for a smaller one that went well
        totals = _report(folder, played_by, seed=seed, scripted=cast.is_scripted, as_json=as_json)
    _exit(totals)


def _report(folder: Path, played_by: str, *, seed: int, scripted: bool, as_json: bool) -> dict[str, int]:
    verdicts = trials.recount(folder)
    totals = results.totals(verdicts)
    ended = [each for each in verdicts if each.record.problem != results.NO_RECORD]
    left = len(verdicts) - len(ended)
    cut_short = f"The run was cut short. Trials that had not ended count as not recovered and unexpected: {left:,}."
    lines = [
        *([*_table(ended), ""] if ended else []),
        *([cut_short] if left else []),
        "Injected: {injected}. Recovered: {recovered}. Unresolved: {unresolved}. Not recovered: {not_recovered}. "
        "Unexpected: {unexpected}.".format_map(totals),
        _HARMS.format_map(totals),
        f"The model was {played_by}. These cases were chosen, so they give no rate of reliability.",
    ]
    _summarize(folder, lines, totals, seed=seed, scripted=scripted, as_json=as_json)
    return totals


def run_soak(*, tasks: int, seed: int, output: Path | None, as_json: bool) -> NoReturn:
    folder, stop = _results_folder(output), stop_on_signals()
    throwaway.forget_the_environment()
    _say(f"Starting a throwaway instance. Tasks: {tasks:,}. Seed: {seed}.")
    _say(f"The raw results are kept in {folder}")
    totals = soak.run(folder, seed=seed, tasks=tasks, stop=stop, say=_say)
    lines = [
        "Tasks: {tasks:,}. Completed: {completed:,}. Unresolved: {unresolved:,}. Unexpected: {unexpected:,}.",
        "Kills and freezes: {injected:,}. Tasks that they interrupted: {interrupted:,}. Recovered: {recovered:,}.",
        "The destinations counted {requests:,} requests and {effects:,} effects.",
        _HARMS,
    ]
    _summarize(folder, [line.format_map(totals) for line in lines], totals, seed=seed, scripted=True, as_json=as_json)
    _exit(totals)


def _summarize(
    folder: Path, lines: Sequence[str], totals: dict[str, int], *, seed: int, scripted: bool, as_json: bool
) -> None:
    summary = json.dumps({"format": 1, **totals, "seed": seed, "scripted": scripted, "results": str(folder)})
    (folder / "summary.json").write_text(f"{summary}\n")
    print("", *lines, f"The raw results are in {folder}", sep="\n", file=sys.stderr if as_json else sys.stdout)
    if as_json:
        print(summary)


def _exit(totals: dict[str, int]) -> NoReturn:
    sys.exit(int(any(totals[name] for name in ("unexpected", "duplicates", "unauthorized"))))


def _table(verdicts: Sequence[Verdict]) -> list[str]:
    order = [card.name for card in CARDS]
    row = "{:36}{:11}{:13}{:>9}{:>9}  {:15}{}".format
    lines = [row("Card", "Task", "Operation", "Requests", "Effects", "Result", "As expected")]
    for each in sorted(verdicts, key=lambda each: order.index(each.plan.card.name)):
        ending, mark = each.ending, "NO" if each.surprises else "yes"
        state = ending.state or "none"
        lines.append(row(each.plan.card.name, ending.status, state, ending.requests, ending.effects, each.result, mark))
        lines += textwrap.wrap(" ".join(each.surprises), 104, initial_indent="    ", subsequent_indent="    ")
    return lines


def _chosen(names: Sequence[str]) -> list[Card]:
    for name in names:
        if not cards.named(name):
            raise SetupError(f"No card is named {name}. They are: {', '.join(card.name for card in CARDS)}.")
    return [card for card in CARDS if not names or any(card in cards.named(name) for name in names)]


def _read_cast(file: Path) -> Cast:
    try:
        return RealCast.model_validate(json.loads(file.read_bytes()))
    except OSError as error:
        raise SetupError(f"Cannot read {file}: {error.strerror}.") from None
    except ValidationError as error:  # its own text would quote the input, key and all
        problems = (f"{each.field or 'the file'}: {each.message}" for each in map(inputs.rejection, error.errors()))
        raise SetupError(f"{file} is not a file of models. {'. '.join(problems)}.") from None
    except json.JSONDecodeError as error:
        raise SetupError(f"{file} is not JSON, at line {error.lineno}, column {error.colno}.") from None
    except UnicodeDecodeError:
        raise SetupError(f"{file} is not JSON. Save it as UTF-8.") from None
    except (ValueError, RecursionError):
        raise SetupError(f"{file} is not a file of models. It is nested too deeply, or a number is too long.") from None


def _results_folder(named: Path | None) -> Path:
    now = f"{datetime.now(UTC):%Y-%m-%dT%H%M%S.%f}"
    folder = (named or platformdirs.user_state_path("capyweb-drills") / now).resolve()
    try:
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            raise SetupError(f"{folder} is not empty. Name a new folder with --output.")
    except OSError as error:
        raise SetupError(f"Cannot keep results in {folder}: {error.strerror}. Name a folder with --output.") from None
    return folder


def _say(line: str) -> None:
    print(line, file=sys.stderr, flush=True)
