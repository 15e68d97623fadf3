"""Reading back what a program left in its folder, once it is dead."""

import os
import stat
from itertools import islice


class Refused(Exception):
    """The message goes on from "It", and quotes no name."""


def read(folder: int, *, most_files: int, most_bytes: int) -> dict[str, bytes]:
    """Only plain files are opened, so no link is followed out of the sandbox and no pipe is waited for."""
    files: dict[str, bytes] = {}
    try:
        with os.scandir(folder) as entries:
            found = {entry.name: entry.stat(follow_symlinks=False) for entry in islice(entries, most_files + 1)}
        if len(found) > most_files:
            raise Refused(f"left more than {most_files} files")
        if not all(stat.S_ISREG(each.st_mode) for each in found.values()):
            raise Refused("left a folder, a link or something else that is not a plain file")
        if sum(each.st_size for each in found.values()) > most_bytes:  # a file with holes takes no room inside
            raise Refused(f"left more than {most_bytes:,} bytes in files")
        for name in sorted(found):
            with os.fdopen(os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder), "rb") as file:
                files[name] = file.read()
    except PermissionError:
        raise Refused("left a file that cannot be read") from None
    return files
