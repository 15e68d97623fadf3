"""Runs the checks in order, and leaves out those that depend on one that found a fault."""

import logging
import os
import signal
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial

import django
import psycopg
from django import db
from django.core.exceptions import ImproperlyConfigured

from capyweb import environment, memory
from capyweb.data_folder import DataFolder
from capyweb.doctor import machine, schema, servers
from capyweb.doctor.diagnosis import Diagnosis, Grade, fault
from capyweb.errors import SetupError

Check = Callable[[], Diagnosis | dict[str, Diagnosis]]

_SECONDS_FOR_A_CHECK = 20


class Report:
    """Prints each line as soon as it is known, since a server that hangs makes the next one wait."""

    def __init__(self) -> None:
        self.grades: list[Grade] = []

    def passes(self, name: str, check: Check) -> bool:
        try:
            with _deadline():
                found = check()
        except Exception as error:
            found = _unable(error)
        results = found if isinstance(found, dict) else {name: found}
        for title, each in results.items():
            self.grades.append(each.grade)
            print(f"{each.grade:<8} {title:<20} {_one_line(each.found)}", flush=True)
            if each.remedy:
                print(f"{'':<29} -> {_one_line(each.remedy)}", flush=True)
        return all(each.grade != Grade.FAULT for each in results.values())


def doctor(folder: DataFolder) -> None:
    logging.disable()  # what a library says of a broken server, the report says better
    report = Report()
    is_whole = examine(folder, report)
    faults, warnings = report.grades.count(Grade.FAULT), report.grades.count(Grade.WARNING)
    rest = "" if is_whole else " The other checks cannot run until the faults are mended."
    print(f"\nFaults: {faults}. Warnings: {warnings}.{rest}")
    sys.exit(1 if faults else 0)


def examine(folder: DataFolder, report: Report) -> bool:
    """Says whether every check could run."""

    def secrets() -> Diagnosis:
        environment.load(folder)
        return machine.secrets(folder)

    has_variables = report.passes("Environment", machine.variables)
    report.passes("Data folder", partial(machine.data_folder, folder))
    report.passes("Disk", partial(machine.disk, folder))
    if not has_variables:
        return False
    report.passes("Secrets", secrets)
    report.passes("Public address", machine.public_address)
    if not (os.environ.get("DATABASE_URL") and os.environ.get("REDIS_URL")):  # loading the environment failed
        return False
    report.passes("Redis", partial(servers.redis, folder))
    if not (
        report.passes("PostgreSQL", partial(servers.postgresql, folder)) and report.passes("Pooler", servers.pooler)
    ):
        return False
    report.passes("Durability", servers.durability)
    report.passes("Clock", servers.clock)
    return _examine_the_ledger(report)


def _examine_the_ledger(report: Report) -> bool:
    def migrations() -> Diagnosis | dict[str, Diagnosis]:
        with memory.loading():
            django.setup()  # within a check, because Django reads DATABASE_URL its own way and may refuse it
        return _read_only(schema.migrations)()

    if not report.passes("Migrations", migrations):
        return False
    from capyweb.doctor import instance

    checks: dict[str, Check] = {
        "Triggers": schema.triggers,
        "Encryption key": instance.encryption_key,
        "Connections": instance.connection_limit,
        "Workers": instance.parts,
        "Sealing": instance.sealing,
        "Owner": instance.owner,
        "Sending": instance.sending,
    }
    for name, check in checks.items():
        report.passes(name, _read_only(check))
    return True


def _read_only(check: Check) -> Check:
    from ledger.snapshots import snapshot

    return snapshot()(check)


@contextmanager
def _deadline() -> Iterator[None]:
    """A full pooler, or a lock that a migration holds, would keep a query waiting for ever."""

    def give_up(*_: object) -> None:
        raise TimeoutError

    earlier = signal.signal(signal.SIGALRM, give_up)
    timer = signal.setitimer(signal.ITIMER_REAL, _SECONDS_FOR_A_CHECK, 1)  # and again, should the clean-up hang too
    try:
        yield
    finally:
        signal.setitimer(signal.ITIMER_REAL, *timer)
        signal.signal(signal.SIGALRM, earlier)


def _unable(error: Exception) -> Diagnosis:
    match error:
        case TimeoutError():
            return fault(
                f"No answer came in {_SECONDS_FOR_A_CHECK} s.",
                "Look for a pooler with no free connection, a migration that holds a lock, or a frozen server.",
            )
        case SetupError():
            return fault("It could not be checked.", str(error))
        case ImproperlyConfigured():
            return fault("Django cannot use these settings.", "DATABASE_URL must end in the name of the database.")
        case PermissionError():
            return fault(f"This user may not read {error.filename}.", "Run this as the user who owns the data folder.")
        case OSError() | UnicodeError():
            return fault(f"A file could not be read: {_named(error)}", "Restore it from a backup.")
        case db.Error() | psycopg.Error():
            return fault(
                f"PostgreSQL said: {str(error).splitlines()[0]}",
                "The user in DATABASE_URL must own the tables. If it does, PostgreSQL's log says more.",
            )
        case _:
            return fault(f"The check itself raised {type(error).__name__}.", "Mend any other fault, or report a bug.")


def _named(error: OSError | UnicodeError) -> str:
    """A decoding error would quote the secret that it was reading."""
    return str(error) if isinstance(error, OSError) else "it is not text."


def _one_line(text: str) -> str:
    """A host's name or a channel's error comes from outside."""
    return "".join(each if each.isprintable() else " " for each in text)
