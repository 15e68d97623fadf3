import base64
import errno
import os
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import pytest

from tests.recovery.connectors.calls import Operation, connect, field_at_fault, halt, verdict

DIES_AT_THE_LAST_CHECK = """
import os, signal, sys
from tests.recovery.connectors.calls import Operation, connect
operation = Operation(connect("files", {"folder": sys.argv[1]}), {"path": "a/report.txt", "text": "new"})
operation.send(lambda: os.kill(os.getpid(), signal.SIGKILL))
"""


@pytest.fixture
def folder(tmp_path: Path) -> Path:
    (tmp_path / "folder").mkdir()
    return tmp_path / "folder"


def write(folder: Path, **arguments: Any) -> Operation:
    return Operation(connect("files", {"folder": str(folder)}), {"path": "report.txt", "text": "new"} | arguments)


def contents(folder: Path) -> dict[str, bytes]:
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.mark.parametrize("data", [b"", bytes(range(256)) * 5000], ids=["empty", "large"])
def test_bytes_are_written_into_new_folders_and_nothing_else_is_left(folder: Path, data: bytes) -> None:
    operation = write(folder, path="2026/十一月/.report", text=None, base64=base64.b64encode(data).decode())
    assert verdict(operation.send()) == "Answered applied"
    assert contents(folder) == {"2026/十一月/.report": data}


def test_a_halted_write_leaves_not_even_a_folder(folder: Path) -> None:
    write(folder, path="a/b/c").send(halt)
    assert list(folder.iterdir()) == []


@pytest.mark.parametrize(
    "path", ["", "/a", "../a", "a/../b", "./a", "a//b", "a/", "..\\a", "a\0", "a\nb", "é" * 128, ".Capyweb-draft-1", 7]
)
def test_a_path_has_one_spelling_and_stays_inside(folder: Path, path: object) -> None:
    assert field_at_fault(lambda: write(folder, path=path)) == "path"


def test_there_is_exactly_one_kind_of_content_and_the_folder_is_absolute(folder: Path) -> None:
    assert field_at_fault(lambda: write(folder, text=None)) == "text"
    assert field_at_fault(lambda: write(folder, base64="")) == "base64"
    assert field_at_fault(lambda: write(Path("reports"))) == "folder"


@pytest.mark.parametrize("overwrite", [False, True])
@pytest.mark.parametrize(
    "path", ["to-folder/report.txt", "to-folder/a/b", "to-file", "dangling", "pipe", "real", "file/a"]
)
def test_links_and_other_obstacles_are_never_passed(folder: Path, path: str, overwrite: bool) -> None:
    outside = folder.with_name("outside")
    outside.mkdir()
    (outside / "report.txt").write_text("new")
    (folder / "to-folder").symlink_to(outside)
    (folder / "to-file").symlink_to(outside / "report.txt")
    (folder / "dangling").symlink_to(outside / "missing")
    (folder / "real").mkdir()
    (folder / "file").touch()
    os.mkfifo(folder / "pipe")
    operation = write(folder, path=path, overwrite=overwrite)
    assert (verdict(operation.send()), verdict(operation.look_up())) == ("Answered refused", "CannotTell")
    assert [each.name for each in outside.iterdir()] == ["report.txt"]


def test_a_link_that_appears_at_the_last_moment_is_not_followed(folder: Path) -> None:
    result = write(folder, path="a/report.txt").send(lambda left_out="": (folder / "a").symlink_to(folder.parent))
    assert verdict(result) == "Answered refused"
    assert not folder.with_name("report.txt").exists()


def test_the_same_file_is_success_and_a_different_one_is_kept(folder: Path) -> None:
    (folder / "report.txt").write_text("old")
    assert verdict(write(folder, text="old").send()) == "Answered applied"
    assert verdict(write(folder).send()) == "Answered refused"
    assert verdict(write(folder).look_up()) == "Found different"
    assert contents(folder) == {"report.txt": b"old"}


def test_overwriting_keeps_a_private_file_private(folder: Path) -> None:
    (folder / "report.txt").touch(0o600)
    assert verdict(write(folder, overwrite=True).send()) == "Answered applied"
    assert (contents(folder), (folder / "report.txt").stat().st_mode & 0o777) == ({"report.txt": b"new"}, 0o600)


def test_other_content_contradicts_an_overwrite_only_once_it_was_answered(folder: Path) -> None:
    (folder / "report.txt").write_text("old")
    operation = write(folder, overwrite=True)
    assert (verdict(operation.look_up()), verdict(operation.look_up(b"{}"))) == ("CannotTell", "Found different")


def test_of_many_writers_at_once_exactly_one_wins(folder: Path) -> None:
    with ThreadPoolExecutor(8) as pool:
        verdicts = list(pool.map(lambda n: verdict(write(folder, text=str(n) * 100_000).send()), range(8)))
    assert sorted(verdicts) == ["Answered applied"] + ["Answered refused"] * 7
    assert contents(folder) == {"report.txt": str(verdicts.index("Answered applied")).encode() * 100_000}


def test_what_a_killed_writer_leaves_is_removed_by_the_next(folder: Path) -> None:
    for _ in range(2):
        killed = subprocess.run([sys.executable, "-c", DIES_AT_THE_LAST_CHECK, folder], cwd=Path(__file__).parents[3])
        assert (killed.returncode, len(contents(folder))) == (-signal.SIGKILL, 1)
    operation = write(folder, path="a/report.txt")
    assert verdict(operation.look_up()) == "Absent"
    operation.send()
    assert contents(folder) == {"a/report.txt": b"new"}


def test_the_draft_of_a_live_writer_is_left_alone(folder: Path) -> None:
    def write_another(*, left_out: str = "") -> None:
        write(folder, path="other.txt").send()

    assert verdict(write(folder).send(write_another)) == "Answered applied"
    assert contents(folder) == {"report.txt": b"new", "other.txt": b"new"}


@pytest.mark.parametrize(
    ("call", "after_check", "code", "expected"),
    [
        ("fsync", False, errno.ENOSPC, "NotSent"),
        ("link", True, errno.EPERM, "NotSent needs_person"),
        ("link", True, errno.EIO, "Unknown"),
        ("fsync", True, errno.EIO, "Unknown"),
    ],
)
def test_a_failing_disk_is_not_sent_only_while_that_is_certain(
    folder: Path, monkeypatch: pytest.MonkeyPatch, call: str, after_check: bool, code: int, expected: str
) -> None:
    def fail(*_: object, **__: object) -> None:
        raise OSError(code, os.strerror(code))

    if not after_check:
        monkeypatch.setattr(os, call, fail)
    assert verdict(write(folder).send(lambda left_out="": monkeypatch.setattr(os, call, fail))) == expected
    assert set(contents(folder)) <= ({"report.txt"} if expected == "Unknown" else set())


def test_a_miss_proves_nothing_where_others_remove_files(folder: Path) -> None:
    connector = connect("files", {"folder": str(folder), "others_remove_files": True})
    assert connector.traits.settle is None
    assert verdict(Operation(connector, {"path": "a", "text": ""}).look_up()) == "CannotTell"


def test_a_missing_folder_is_not_created(folder: Path) -> None:
    assert verdict(write(folder / "unmounted").send()) == "NotSent needs_person"
    assert list(folder.iterdir()) == []
