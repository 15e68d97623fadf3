"""The Python that programs run on: Capyweb's own, without its packages, and moved so that no host path shows."""

import hashlib
import re
import subprocess
import sys
import sysconfig
from dataclasses import dataclass
from functools import lru_cache
from pathlib import Path

HOME = "/python"
PROGRAM = f"{HOME}/bin/python3"
LIBRARIES = f"{HOME}/lib"

# The standard modules whose shared libraries are brought along. Those for terminals, windows and TLS are of no use.
_NATIVE = ("_bz2", "_ctypes", "_decimal", "_hashlib", "_lzma", "_sqlite3", "_uuid", "math", "pyexpat", "zlib")
_NEEDED = re.compile(r"^\t(?:(\S+) => )?(/.+) \(0x", re.MULTILINE)


@dataclass(frozen=True)
class Interpreter:
    sha256: str
    mounts: tuple[str, ...]
    """Arguments for bubblewrap."""


def current() -> Interpreter:
    """Raises `OSError`. An upgrade on disk is noticed by a process that is already running."""
    program = Path(sys.executable).resolve()
    found = program.stat()
    return _examine(program, (found.st_ino, found.st_mtime_ns))


@lru_cache(maxsize=1)
def _examine(program: Path, _stamp: tuple[int, int]) -> Interpreter:
    standard = Path(sysconfig.get_path("stdlib"))
    modules = [path for name in _NATIVE for path in standard.glob(f"lib-dynload/{name}.*.so")]
    listed = subprocess.run(["ldd", program, *modules], capture_output=True, text=True, check=False).stdout
    # The loader is asked for by its path, and every other library by its name.
    files = {
        path if not name else name if name.startswith("/") else f"{LIBRARIES}/{Path(name).name}": Path(path)
        for name, path in _NEEDED.findall(listed)
    }
    files |= {f"{LIBRARIES}/{path.name}": path for path in files.values() if path.name.startswith("libpython")}
    files[PROGRAM] = program

    inside = f"{HOME}/{sys.platlibdir}/{standard.name}"
    mounts = ["--ro-bind", str(standard), inside]
    for packages in (f"{inside}/{path.name}" for path in standard.glob("*-packages") if not path.is_symlink()):
        mounts += ["--tmpfs", packages, "--remount-ro", packages]
    for target, path in files.items():
        mounts += ["--ro-bind", str(path), target]

    digest = hashlib.sha256()
    for path in [program, *sorted({path for path in files.values() if path.name.startswith("libpython")})]:
        with path.open("rb") as file:
            digest.update(hashlib.file_digest(file, "sha256").digest())
    return Interpreter(digest.hexdigest(), tuple(mounts))
