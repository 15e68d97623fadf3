"""Settings read only the environment. This checks what a person set there, and fills in the rest."""

import ipaddress
import os
import re
import zoneinfo
from collections.abc import Callable
from urllib.parse import SplitResult, urlsplit

from capyweb import keys
from capyweb.data_folder import DataFolder
from capyweb.errors import SetupError

_MOST_WORKER_PROCESSES = 32  # on two queues with three connections each, they fit into the 250 that `up` allows


def load(folder: DataFolder) -> None:
    """Creates neither the folder nor its secrets. A variable that is empty counts as unset."""
    for mistake in mistakes():
        raise SetupError(mistake)
    os.environ["DJANGO_SETTINGS_MODULE"] = "capyweb.settings"
    os.environ["CAPYWEB_DATA_DIR"] = str(folder.path)
    os.environ["DATABASE_URL"] = os.environ.get("DATABASE_URL") or folder.database_url
    os.environ["REDIS_URL"] = os.environ.get("REDIS_URL") or folder.redis_url
    keys.load(folder)


def mistakes() -> list[str]:
    """A sentence for each variable that is set wrongly."""
    checks: list[Callable[[], None]] = [
        lambda: _check_server_url("DATABASE_URL", "postgresql", "postgres"),
        lambda: _check_server_url("REDIS_URL", "redis", "rediss", "unix"),
        _check_public_url,
        _check_trusted_proxies,
        _check_time_zone,
        _check_worker_processes,
        _check_requests_per_minute,
        _check_metrics_token,
        lambda: _check_choice("CAPYWEB_WEB_SENDS", "yes", "no"),
        lambda: _check_choice("CAPYWEB_LOG_FORMAT", "json", "text"),
        lambda: _check_choice("CAPYWEB_LOG_LEVEL", "info", "warning"),
    ]
    found = []
    for check in checks:
        try:
            check()
        except SetupError as error:
            found.append(str(error))
    return found


def _check_server_url(name: str, *schemes: str) -> None:
    """A driver that misreads a URL quotes the pieces in its error, the password among them. So none is let through."""
    if not (text := os.environ.get(name)):
        return
    url = _split(text)
    if (
        url is None
        or not text.startswith(tuple(f"{scheme}://" for scheme in schemes))
        or not text.count("@") == url.netloc.count("@") <= 1
        or re.search(r"[#\s]|%(?![0-9A-Fa-f]{2})", text)
    ):
        raise SetupError(
            f"{name} must look like {schemes[0]}://USER:PASSWORD@HOST:PORT/DATABASE, "
            "with any space or @ / ? # % in the user or password percent-encoded."
        )


def _check_public_url() -> None:
    if not (text := os.environ.get("CAPYWEB_PUBLIC_URL")):
        return
    url = _split(text)
    if url is None or not url.hostname or not re.fullmatch(r"https?://[^/?#@\s]+/?", text):
        raise SetupError("CAPYWEB_PUBLIC_URL must be an address with no path, such as https://capyweb.example.")
    if not text.isascii():
        raise SetupError("CAPYWEB_PUBLIC_URL must spell its host in ASCII, in the form that starts with xn--.")


def _check_trusted_proxies() -> None:
    if not (text := os.environ.get("CAPYWEB_TRUSTED_PROXIES")):
        return
    try:
        for each in text.split(","):
            ipaddress.ip_network(each.strip())
    except ValueError:
        raise SetupError(
            "CAPYWEB_TRUSTED_PROXIES must list addresses or networks, such as 127.0.0.1,172.16.0.0/12."
        ) from None


def _check_time_zone() -> None:
    if not (name := os.environ.get("CAPYWEB_TIME_ZONE")):
        return
    try:
        zoneinfo.ZoneInfo(name)
    except (zoneinfo.ZoneInfoNotFoundError, ValueError, OSError) as error:
        raise SetupError(f"CAPYWEB_TIME_ZONE must name a time zone, such as Europe/Lisbon, not {name!r}.") from error


def _check_worker_processes() -> None:
    text = os.environ.get("CAPYWEB_WORKER_PROCESSES")
    if text and text not in map(str, range(1, _MOST_WORKER_PROCESSES + 1)):
        raise SetupError(f"CAPYWEB_WORKER_PROCESSES must be a number from 1 to {_MOST_WORKER_PROCESSES}.")


def _check_requests_per_minute() -> None:
    text = os.environ.get("CAPYWEB_REQUESTS_PER_MINUTE")
    if text and not re.fullmatch(r"[1-9][0-9]{0,8}", text):
        raise SetupError("CAPYWEB_REQUESTS_PER_MINUTE must be a number from 1 to 999999999.")


def _check_metrics_token() -> None:
    text = os.environ.get("CAPYWEB_METRICS_TOKEN")
    if text and not re.fullmatch(r"[!-~]{32,}", text):  # nothing slows a guesser down
        raise SetupError("CAPYWEB_METRICS_TOKEN must be 32 or more characters, such as `openssl rand -hex 32` prints.")


def _check_choice(name: str, *choices: str) -> None:
    if os.environ.get(name, "") not in ("", *choices):
        raise SetupError(f"{name} must be {' or '.join(choices)}.")


def _split(text: str) -> SplitResult | None:
    try:
        url = urlsplit(text)
        return url if url.port != 0 else None  # reading the port is what checks it
    except ValueError:
        return None
