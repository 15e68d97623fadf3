"""Where a backup is read from and restored to, and what the two commands say."""

import logging
import os
import shutil
import signal
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from datetime import UTC
from pathlib import Path

import django
from django import db

from capyweb import connections, environment, keys, memory, output
from capyweb.backups import archive
from capyweb.backups.archive import Manifest
from capyweb.data_folder import DataFolder, sync_folder
from capyweb.errors import SetupError
from capyweb.up import children, servers


def backup(path: Path, folder: DataFolder) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that no half-written file is left
    environment.load(folder)
    if os.path.lexists(path):
        raise SetupError(f"{path} exists, and a backup never replaces a file. Name another.")
    is_own = os.environ["DATABASE_URL"] == folder.database_url
    if is_own and not folder.cluster.exists():
        raise SetupError(f"There is no instance in {folder.path}. Set CAPYWEB_DATA_DIR or DATABASE_URL as `up` has it.")
    keys.require(folder)
    with ExitStack() as stack:
        if is_own and not connections.database_answers():
            stack.enter_context(servers.claimed(folder))
            stack.enter_context(servers.started(folder, postgres=True, redis=False))
        elif not connections.database_has_ledger():
            raise SetupError("The database is not set up yet, so there is nothing to back up.")
        with memory.loading():
            django.setup()
        from capyweb.backups.dumping import dump

        with _explaining("No backup was made"), output.writing(path, replace=False) as file, output.Meter() as meter:
            manifest = dump(file, meter.show)
    print(
        f"Wrote {path}: {_contents(manifest)}.",
        "It holds the keys, and with them every stored credential. Keep it as safe as a password.",
        sep="\n",
        file=sys.stderr,
    )


def restore(path: Path, folder: DataFolder) -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    environment.load(folder)
    is_own = os.environ["DATABASE_URL"] == folder.database_url
    _require_no_cluster(folder)
    if not is_own:
        connections.require_database()
    with archive.opened(path) as opened, _staging(folder) as staging:
        manifest = opened.manifest
        new_keys = keys.adopt(folder, secret_key=manifest.secret_key, encryption_key=manifest.encryption_key)
        if is_own:
            os.environ["DATABASE_URL"] = staging.database_url
        with memory.loading():
            django.setup()
        from capyweb.backups import loading
        from recovery.jobs import restoring

        logging.disable(logging.WARNING)  # or there would be a line for each operation
        loading.require_known(manifest)
        # One transaction, so that no crash can leave the records without the pause and the doubt.
        with servers.started(staging, postgres=is_own, redis=False), _explaining("The restore did not finish"):
            with db.transaction.atomic(), output.Meter() as meter:
                loading.load(opened, meter.show)
                in_doubt = restoring.take_stock(backed_up_at=manifest.made_at)
                keys.store(folder, new_keys)
            if is_own:
                db.connection.cursor().execute("CHECKPOINT")  # the server is given only seconds to stop
        if is_own:
            staging.cluster.rename(folder.cluster)
            sync_folder(folder.path)
    print(
        f"Restored {_contents(manifest)}, into {folder.path if is_own else 'the database that DATABASE_URL names'}.",
        f"Sending is paused. Operations that may have run since, and now count as unknown: {in_doubt:,}.",
        'Stop the original for good. Then start Capyweb, sign in, and follow "What to check" at the top of the page.',
        sep="\n",
        file=sys.stderr,
    )


def _require_no_cluster(folder: DataFolder) -> None:
    if os.path.lexists(folder.cluster):
        raise SetupError(
            f"{folder.path} already holds an instance, and a restore never writes over data. "
            "Move that folder away, or name a new one in CAPYWEB_DATA_DIR."
        )


@contextmanager
def _staging(folder: DataFolder) -> Iterator[DataFolder]:
    """A place to build the cluster in. If a crash leaves it behind, `up` will not start a new instance beside it."""
    is_new, staging = not folder.path.exists(), DataFolder(folder.restoring)
    with servers.claimed(folder):
        _require_no_cluster(folder)
        children.kill_leftovers(staging.run)
        shutil.rmtree(staging.cluster, ignore_errors=True)
        staging.create()
        sync_folder(folder.path)
        try:
            yield staging
        finally:
            shutil.rmtree(staging.path, ignore_errors=True)
            if is_new and not folder.secrets.exists() and not folder.cluster.exists():
                shutil.rmtree(folder.run)
                with suppress(OSError):
                    folder.path.rmdir()


@contextmanager
def _explaining(outcome: str) -> Iterator[None]:
    """A full disk, a lost connection or a missing right."""
    try:
        yield
    except db.Error as error:
        said = str(error).partition("\n")[0]
        raise SetupError(f"{outcome}, because the database failed: {said}") from None
    finally:
        db.connection.close()


def _contents(manifest: Manifest) -> str:
    counts = [f"{name}s: {manifest.tables[f'ledger_{name}'].rows:,}" for name in ("task", "operation", "event")]
    return f"the records as of {manifest.made_at.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC ({', '.join(counts)})"
