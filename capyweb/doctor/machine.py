"""What can be seen on this machine, with no server and without Django."""

import difflib
import os
import shlex
import shutil
import stat
from urllib.parse import urlsplit

from capyweb import environment, keys
from capyweb.data_folder import DataFolder
from capyweb.doctor.diagnosis import Diagnosis, fault, ok, warning
from capyweb.errors import SetupError

_VARIABLES = """
    DATA_DIR ENCRYPTION_KEY LOG_FORMAT LOG_LEVEL METRICS_TOKEN PORT PUBLIC_URL REQUESTS_PER_MINUTE SECRET_KEY TIME_ZONE
    TOKEN TRUSTED_PROXIES URL WEB_SENDS WORKER_PROCESSES
"""
_SHORTEST_KEY = 32
_LITTLE_SPACE = 2 * 10**9  # PostgreSQL's write-ahead log alone may grow to 1 GB
_TOO_LITTLE_SPACE = 200 * 10**6


def variables() -> Diagnosis:
    if mistakes := environment.mistakes():
        return fault("Capyweb will not start with these variables.", " ".join(mistakes))
    known = _VARIABLES.split()
    for name in sorted(os.environ):
        rest = name.removeprefix("CAPYWEB_")
        if rest in ("DATABASE_URL", "REDIS_URL") and rest != name:
            return warning(f"{name} is set, and nothing reads it.", f"Rename it to {rest}.")
        if rest != name and rest not in known and (meant := difflib.get_close_matches(rest, known, 1, 0.8)):
            return warning(f"{name} is set, and nothing reads it.", f"Rename it to CAPYWEB_{meant[0]}.")
    return ok("Each variable that is set is well formed.")


def data_folder(folder: DataFolder) -> Diagnosis:
    if not folder.path.exists():
        if all(map(os.environ.get, ["DATABASE_URL", "REDIS_URL", *keys.FILES])):
            return ok("None is needed: the environment names both servers and holds both secrets.")
        return fault(
            f"{folder.path} does not exist.",
            "Set CAPYWEB_DATA_DIR to the instance's folder, or start a new instance with `capyweb up`.",
        )
    if not folder.path.is_dir():
        return fault(f"{folder.path} is not a folder.", "Name another in CAPYWEB_DATA_DIR.")
    if not os.access(folder.path, os.R_OK | os.W_OK | os.X_OK):
        return fault(f"This user cannot write to {folder.path}.", "Run Capyweb as the user who owns it.")
    if folder.restoring.exists():
        return warning(
            f"A restore into {folder.path} is running, or was killed.",
            f"If killed, run `capyweb restore` again. If that finds an instance here, delete {folder.restoring}.",
        )
    return ok(str(folder.path))


def secrets(folder: DataFolder) -> Diagnosis:
    """Call it after `environment.load`, which reads the files."""
    try:
        keys.require(folder)
    except SetupError:
        return fault(
            f"{' and '.join(name for name in keys.FILES if not os.environ.get(name))}: in neither the environment "
            f"nor {folder.secrets}.",
            "For a new instance, `capyweb up` or `capyweb run migrate` makes them. Otherwise restore that folder from "
            "a backup, or copy it from another machine of this instance.",
        )
    files = [file for name in keys.FILES.values() if (file := folder.secrets / name).exists()]
    if exposed := [str(file) for file in files if stat.S_IMODE(file.stat().st_mode) & 0o077]:
        return fault("Their files' modes let other users in.", f"Run: chmod 600 {shlex.join(exposed)}")
    if len(os.environ["CAPYWEB_SECRET_KEY"]) < _SHORTEST_KEY:
        return warning(
            f"CAPYWEB_SECRET_KEY has under {_SHORTEST_KEY} characters.",
            "Replace it with a long random string on every machine. That signs everyone out.",
        )
    if len(os.environ["CAPYWEB_ENCRYPTION_KEY"]) < _SHORTEST_KEY:
        return warning(
            f"CAPYWEB_ENCRYPTION_KEY has under {_SHORTEST_KEY} characters.",
            "Replace it only before the first start. After that, keep it, and guard every copy of the database.",
        )
    return ok("Both are present and private.")


def disk(folder: DataFolder) -> Diagnosis:
    nearest = next(each for each in (folder.cluster, *folder.cluster.parents) if os.path.exists(each))  # noqa: PTH110
    free = shutil.disk_usage(nearest).free
    found = f"{free / 10**9:,.1f} GB are free at {nearest}."
    if free >= _LITTLE_SPACE:
        return ok(found)
    grade = warning if free >= _TOO_LITTLE_SPACE else fault
    return grade(found, "Free some space or grow the disk: PostgreSQL stops when it is full. Delete none of its files.")


def public_address() -> Diagnosis:
    from capyweb.settings import LOOPBACK_HOSTS

    url = urlsplit(os.environ.get("CAPYWEB_PUBLIC_URL", ""))
    if not url.hostname or url.hostname in (host.strip("[]") for host in LOOPBACK_HOSTS):
        return warning(
            "It is loopback, so the links in notifications open only on this machine.",
            "To decide from a phone, put a TLS proxy in front, and set CAPYWEB_PUBLIC_URL to its address.",
        )
    if url.scheme != "https":
        return fault(
            f"{url.geturl()} has no TLS, so passwords and tokens cross the network in the clear.",
            "Put a TLS proxy in front, and set CAPYWEB_PUBLIC_URL to its https:// address.",
        )
    return ok(url.geturl())
