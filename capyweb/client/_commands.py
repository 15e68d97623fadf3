"""The commands for an agent's machine. Each imports what it needs only when it runs, so that all start quickly."""

import argparse
import signal
import sys
from collections.abc import Callable
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path

from ._types import CapywebError


def _mcp_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--url", help="default: CAPYWEB_URL, or http://127.0.0.1:8000")
    parser.set_defaults(command=_mcp)


def _mcp(arguments: argparse.Namespace) -> None:
    try:
        from . import _bridge
    except ImportError as error:
        raise CapywebError(
            f"`capyweb mcp` needs version 2 of the package mcp ({error}). Install capyweb-client with its extra "
            "[mcp], in an environment of its own if your agent needs mcp 1. Or connect to Capyweb's /mcp over HTTP."
        ) from None
    _bridge.serve(arguments.url)


def _wrap_options(parser: argparse.ArgumentParser) -> None:
    parser.usage = "%(prog)s NAME -- COMMAND..."
    parser.add_argument("name", metavar="NAME", help="of the destination that stands for this server")
    parser.add_argument("words", nargs=argparse.REMAINDER, metavar="COMMAND", help="starts the server")
    parser.epilog = "It reads CAPYWEB_URL, and an agent's token from CAPYWEB_TOKEN."
    parser.set_defaults(command=_wrap)


def _wrap(arguments: argparse.Namespace) -> None:
    from ._wrap.command import run

    run(arguments.name, arguments.words[1:] if arguments.words[:1] == ["--"] else arguments.words)


def _wrap_config_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("file", type=Path, metavar="FILE", help="such as claude_desktop_config.json or .mcp.json")
    parser.add_argument("--url", help="default: CAPYWEB_URL, or http://127.0.0.1:8000")
    parser.add_argument("--undo", action="store_true", help="unwrap the servers, and keep every other edit")
    parser.add_argument("--yes", action="store_true", help="do not ask")
    parser.epilog = "It shows the change first, and keeps a copy. The token is CAPYWEB_TOKEN, or else it asks for one."
    parser.set_defaults(command=_wrap_config)


def _wrap_config(arguments: argparse.Namespace) -> None:
    from ._wrap_config import run

    run(arguments.file, url=arguments.url, undo=arguments.undo, yes=arguments.yes)


COMMANDS: dict[str, tuple[str, Callable[[argparse.ArgumentParser], None]]] = {
    "mcp": ("serve MCP over standard input and output, with the token in CAPYWEB_TOKEN", _mcp_options),
    "wrap": ("run an MCP server behind Capyweb, which guards its tools", _wrap_options),
    "wrap-config": ("put the servers in an MCP client's configuration behind Capyweb", _wrap_config_options),
}
"""Each one's line of help, and the function that adds its options and sets `command`."""


def add_commands(commands: "argparse._SubParsersAction[argparse.ArgumentParser]") -> None:
    for name, (summary, add_options) in COMMANDS.items():
        add_options(commands.add_parser(name, help=summary))


def run(words: list[str]) -> None:
    parser = argparse.ArgumentParser(
        prog="capyweb",
        description="Guard an AI agent's actions with a Capyweb instance.",
        epilog="The other commands, such as `up`, need the server's package, capyweb.",
    )
    add_commands(parser.add_subparsers(metavar="COMMAND", required=True))
    arguments = parser.parse_args(words)
    try:
        arguments.command(arguments)
    except CapywebError as error:
        sys.exit(str(error))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)


def main() -> None:
    """The script that `capyweb-client` installs. It overwrites the server's, so it must stand in for that one."""
    words = sys.argv[1:] or ["--help"]
    if find_spec("capyweb.cli"):
        import_module("capyweb.__main__").main()
    elif words[0] in COMMANDS or words[0].startswith("-"):
        run(words)
    else:
        sys.exit(
            f"Only capyweb-client is installed here, and `{words[0]}` is not one of its commands "
            f"({', '.join(COMMANDS)}). The others, such as `up` and `token`, need the server's package, capyweb."
        )
