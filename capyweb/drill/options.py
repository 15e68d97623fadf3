"""The options of `capyweb drill`. Every command loads this file, so it loads the drill only to run it."""

import argparse
from pathlib import Path

from capyweb.errors import SetupError

_SOAK_TASKS = 2000
_MOST = 100_000


def add_command(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    drill = commands.add_parser("drill", help="inject real faults into a throwaway instance, and count what follows")
    drill.add_argument("--json", action="store_true", help="print only the summary on standard output, as JSON")
    drill.add_argument("--card", action="append", metavar="NAME", help="run only this card or fault. May be repeated")
    drill.add_argument("--seed", type=int, default=1, metavar="N", help="default: %(default)s")
    drill.add_argument("--repeats", type=_count, metavar="N", help="of each card. Default: 1")
    drill.add_argument("--models", type=Path, metavar="FILE", help="real models to use in place of the script")
    drill.add_argument("--output", type=Path, metavar="FOLDER", help="a new folder for the raw results")
    drill.add_argument(
        "--soak",
        type=_count,
        nargs="?",
        const=_SOAK_TASKS,
        metavar="TASKS",
        help="in place of the cards, run many tasks under random kills and freezes. Default: %(const)s",
    )
    drill.set_defaults(command=_drill)


def _count(text: str) -> int:
    if not (text.isdecimal() and 0 < int(text) <= _MOST):
        raise argparse.ArgumentTypeError(f"must be a number from 1 to {_MOST}")
    return int(text)


def _drill(arguments: argparse.Namespace) -> None:
    if arguments.soak and (arguments.card or arguments.repeats or arguments.models):
        raise SetupError("--soak runs tasks of fixed steps, so it takes no --card, --repeats or --models.")
    from capyweb.drill import command

    common = {"seed": arguments.seed, "output": arguments.output, "as_json": arguments.json}
    if arguments.soak:
        command.run_soak(tasks=arguments.soak, **common)
    command.run_cards(names=arguments.card or [], repeats=arguments.repeats or 1, models=arguments.models, **common)
