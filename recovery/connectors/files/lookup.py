"""Compares the file that is there with the one that was to be written."""

import hashlib
from contextlib import ExitStack

from recovery.connectors.base import Request
from recovery.connectors.files import folder
from recovery.connectors.files.config import Config, Write
from recovery.connectors.files.writing import reason, receipt
from recovery.connectors.results import Absent, CannotTell, Found, LookupResult


def look_up(config: Config, order: Write, request: Request, *, was_answered: bool) -> LookupResult:
    *folders, name = order.path.split("/")
    with ExitStack() as held:
        try:
            root = held.enter_context(folder.open_root(config.folder))
        except OSError as error:
            return CannotTell(f"The destination's folder cannot be opened: {reason(error)}.", failed=True)
        try:
            parent = held.enter_context(folder.open_below(root, folders, create=False))
            digest = folder.sha256_of(parent, name, deadline=request.deadline)
        except FileNotFoundError:
            if config.others_remove_files:
                return CannotTell("The file is not there, which proves nothing: it may have been taken away.")
            return Absent("The file is not there.")
        except folder.Obstructed:
            return CannotTell("A link, a folder or another file is in the way.")
        except OSError as error:
            return CannotTell(f"The file cannot be read: {reason(error)}.", failed=True)

    if digest == hashlib.sha256(request.content).hexdigest():
        return Found("applied", "The file is there, with the same content.", receipt(order.path, digest))
    if order.overwrite and not was_answered:
        return CannotTell("The file has other content: either it was never replaced, or it has changed since.")
    return Found("different", "A file of that name is there, with other content.", receipt(order.path, digest))
