"""`capyweb wrap-config`: shows a change to an MCP client's configuration, asks, and makes it.

Nothing that it prints comes from a server's arguments, variables or address, since any of those may be a secret.
"""

import getpass
import os
import re
import shlex
import shutil
import stat
import sys
import sysconfig
from contextlib import suppress
from pathlib import Path

from . import _mcp_servers
from ._config_file import ConfigFile
from ._mcp_servers import VARIABLES, Entry
from ._steps import Server
from ._types import CapywebError


def run(path: Path, *, url: str | None, undo: bool, yes: bool) -> None:
    try:
        file = ConfigFile(path)
        if not (entries := _mcp_servers.entries(file.root)):
            raise CapywebError(f'{path} lists no servers in an object named "mcpServers" or "servers".')
        if not (changes := _unwrap(file, entries) if undo else _wrap(file, entries, url)):
            print("There is nothing to change.")
            return
        if not (yes or _agrees(f"Change {path}?")):
            raise CapywebError("Nothing was changed. To go ahead, answer y, or add --yes.")
        copy = file.replace(_mcp_servers.rewritten(file.root.text, changes))
    except OSError as error:
        raise CapywebError(f"Cannot use {error.filename or path}: {error.strerror}. Nothing was changed.") from None
    print(f"Changed {path}. A copy of it as it was is at {copy}")
    if undo:
        print("Restart your MCP client.")
    else:
        print("Restart your MCP client, and then confirm each server's tools in Capyweb's inbox.")
        print(f"To undo this: capyweb wrap-config --undo {shlex.quote(str(path))}")


def _wrap(file: ConfigFile, entries: list[Entry], url: str | None) -> list[tuple[Entry, str]]:
    to_wrap = []
    for entry in entries:
        if reason := entry.why_left_alone():
            print(f"Leave {entry.label} alone: {reason}")
        else:
            to_wrap.append(entry)
    if not to_wrap:
        return []

    program, token = _program(), _token()
    url = Server(url, token).url
    names = _mcp_servers.destinations(to_wrap, among=entries)
    for entry in to_wrap:
        before = _outline(entry.settings["command"], entry.settings.get("args", []))
        print(f"Wrap {entry.label}:\n  - {before}\n  + {program} wrap {names[entry.path]} -- {before}")
    print(f"Each gets CAPYWEB_URL={re.sub(r'//.*@', '//', url)} and CAPYWEB_TOKEN (not shown).")
    if not token.startswith("${"):
        _warn_of_exposure(file)
    variables = dict(zip(VARIABLES, (url, token), strict=True))
    return [(entry, entry.wrapped(program, names[entry.path], variables)) for entry in to_wrap]


def _unwrap(file: ConfigFile, entries: list[Entry]) -> list[tuple[Entry, str]]:
    changes, copies = [], file.copies()
    originals: dict[tuple[str, ...], Entry] = {}
    for entry in (each for each in entries if each.destination):
        while entry.path not in originals and (copy := next(copies, None)):
            originals = {
                each.path: each for each in _mcp_servers.entries(copy.root) if not each.destination
            } | originals
        command, *args = entry.settings["args"][3:]
        after = _outline(command, args)
        print(f"Unwrap {entry.label}:\n  - capyweb wrap {entry.destination} -- {after}\n  + {after}")
        changes.append((entry, entry.unwrapped(originals.get(entry.path))))
    if changes:
        print("Each loses CAPYWEB_URL and CAPYWEB_TOKEN, and is no longer guarded.")
    return changes


def _outline(command: str, args: list[object]) -> str:
    shown = command if shutil.which(command) else re.sub(r"[\s=].*", " ...", command, flags=re.DOTALL)
    return f"{shown} [{len(args)} argument{'s' * (len(args) != 1)}]" if args else shown


def _program() -> str:
    """In full, since a desktop client has no shell's PATH. A link is not followed: pipx's outlasts a reinstall."""
    for candidate in Path(sys.argv[0]), Path(sysconfig.get_path("scripts"), "capyweb"):
        if candidate.stem == "capyweb" and (found := shutil.which(str(candidate.absolute()))):
            if "archive-v0" in candidate.parts:
                _warn("This copy of capyweb is in uv's cache, which may be emptied. Use `uv tool install`, not `uvx`.")
            return found
    raise CapywebError("The program `capyweb` is missing from this Python environment. Install the package again.")


def _token() -> str:
    token = os.environ.get("CAPYWEB_TOKEN", "").strip()
    if not token and sys.stdin.isatty():
        with suppress(EOFError):
            return getpass.getpass("An agent's token, from Settings, People and tokens (it is not shown): ").strip()
    return token


def _warn_of_exposure(file: ConfigFile) -> None:
    if file.may_be_committed():
        _warn(
            "This file belongs to a project, and git does not ignore it, so the token could be committed. To write a "
            "reference in its place, run this with CAPYWEB_TOKEN='${CAPYWEB_TOKEN}' for Claude Code, or "
            "CAPYWEB_TOKEN='${env:CAPYWEB_TOKEN}' for Cursor or VS Code, and start that program with the real token."
        )
    is_reachable = all(folder.stat().st_mode & stat.S_IXOTH for folder in file.path.parents)
    if os.name == "posix" and is_reachable and file.path.stat().st_mode & stat.S_IROTH:
        _warn(f"Other users of this machine can read the file. To stop that: chmod 600 {shlex.quote(str(file.path))}")


def _warn(message: str) -> None:
    sys.stdout.flush()
    print(f"Warning: {message}", file=sys.stderr)


def _agrees(question: str) -> bool:
    try:
        return input(f"{question} [y/N] ").strip().lower() in ("y", "yes")
    except EOFError:
        print()
        return False
