"""Each limit, against a program that goes over it. Every file and listener that one reaches for is the test's own."""

import json
import os
import select
import shutil
import socket
import subprocess
import sys
import tempfile
from pathlib import Path

import psutil
import pytest

from recovery.agent.skills.sandbox import running
from recovery.agent.skills.sandbox.running import Ending, Limits, Unavailable
from tests.servers.instance import is_alive, wait_for

pytestmark = pytest.mark.usefixtures("sandbox")

ATTEMPTS = """
import json, os, socket, subprocess, sys, threading
def works(attempt):
    try:
        exec(attempt)
    except (OSError, RuntimeError, ValueError, ImportError):
        return False
    return True
print(json.dumps([attempt for attempt in json.load(sys.stdin) if works(attempt)]))
"""
MORE_PROCESSES = [
    "os.fork() or os._exit(0)",
    "subprocess.run([sys.executable, '-S', '-c', ''])",
    "os.posix_spawn(sys.executable, ['python', '-S', '-c', ''], {})",
    "threading.Thread().start()",
]


def run(program, **limits):
    return running.run(program, b"", Limits(**limits))


def which_work(*attempts):
    """One that must work goes along, so that a harness that fails at everything cannot pass."""
    found = json.loads(running.run(ATTEMPTS, json.dumps(["os.getpid()", *attempts]).encode()).output)
    assert found[0] == "os.getpid()"
    return found[1:]


def test_an_ordinary_program_has_the_standard_library_and_its_files_come_back():
    program = """
import csv, dataclasses, datetime, decimal, hashlib, sqlite3, statistics, tempfile, zlib
if __name__ == "__main__":
    tempfile.mkdtemp()
    open("größe.txt", "w").write(input())
    print(sqlite3.connect(":memory:").execute("SELECT 6 * 7").fetchone()[0])
    exit()
"""
    done = running.run(program, "naïve".encode())
    assert (done.ending, done.output, done.files) == (Ending.CLEAN, b"42\n", {"größe.txt": "naïve".encode()})


def test_each_run_starts_afresh_and_prints_the_same():
    program = "import os; print(os.listdir('/tmp'), os.listdir(), set('abcdefgh')); open('/tmp/a', 'w'); open('b', 'w')"
    first, second = run(program), run(program)
    assert first.output == second.output
    assert first.output.startswith(b"['work'] [] {")


def test_it_reaches_no_listener():
    with (
        tempfile.TemporaryDirectory() as folder,
        socket.create_server(("127.0.0.1", 0)) as tcp,
        socket.create_server(f"{folder}/socket", family=socket.AF_UNIX) as unix,
    ):
        assert not which_work(
            f"socket.create_connection({tcp.getsockname()})",
            f"socket.socket(socket.AF_UNIX).connect({unix.getsockname()!r})",
        )
        assert select.select([tcp, unix], [], [], 0)[0] == []


def test_it_sees_no_file_package_or_secret_of_the_hosts(tmp_path, monkeypatch):
    (secret := tmp_path / "secret").write_text("hunter2")
    monkeypatch.setenv("A_SECRET", "hunter2")
    with secret.open() as held:
        os.set_inheritable(held.fileno(), True)
        assert not which_work(
            f"open({str(secret)!r})",
            f"open({str(tmp_path / 'planted')!r}, 'w')",
            f"os.read({held.fileno()}, 7)",
            "open('/planted', 'w')",
            "import django",
        )
    assert [path.name for path in tmp_path.iterdir()] == ["secret"]
    seen = run(
        "import glob, json, os\n"
        "writable = os.access(os.__file__, os.W_OK)\n"
        "print(json.dumps([dict(os.environ), os.listdir('/'), glob.glob('/python/*/*/*-packages/*'), writable]))"
    )
    environment, top, packages, writable = json.loads(seen.output)
    assert set(environment) <= {"PYTHONHOME", "LD_LIBRARY_PATH", "PYTHONUTF8", "PYTHONHASHSEED", "PWD", "LC_CTYPE"}
    assert set(top) <= {"python", "tmp", "program.py", "lib", "lib64"}
    assert (packages, writable) == ([], False)


def test_it_starts_no_process_or_thread_and_cannot_lift_a_limit_or_hold_memory_apart():
    lift = "import resource; resource.setrlimit(resource.RLIMIT_AS, (-1, -1))"
    assert not which_work(*MORE_PROCESSES, lift, "os.memfd_create('more')")


@pytest.mark.skipif(os.geteuid() != 0, reason="the other tests have just run as a normal user")
def test_the_limits_hold_for_a_normal_user_too():
    """That user may not be able to reach the checkout or its Python, so it gets a copy and the system's."""
    as_nobody = {"user": 65534, "group": 65534, "extra_groups": [], "capture_output": True, "text": True, "cwd": "/"}
    python = shutil.which("python3", path=os.defpath)
    if not python or subprocess.run([python, "-P", "-c", ""], **as_nobody).returncode:
        pytest.skip("the system has no Python 3.11 of its own")
    with tempfile.TemporaryDirectory() as folder:
        shutil.copytree(Path(running.__file__).parent, f"{folder}/recovery/agent/skills/sandbox")
        Path(folder, "recovery/connectors").mkdir()
        Path(folder, "recovery/connectors/results.py").write_text("MAX_BODY_BYTES = 1000")
        subprocess.run(["chmod", "-R", "a+rX", folder], check=True)
        script = f"""
from recovery.agent.skills.sandbox.running import run
print(run({ATTEMPTS!r}, {json.dumps([*MORE_PROCESSES, "1"]).encode()!r}).output.decode(), end="")
for program in "bytearray(2**30)", "print('x' * 2000)", "import os; open('a', 'w'); os.chmod('a', 0)":
    print(run(program, b"").ending)
"""
        done = subprocess.run(
            [python, "-c", script], env={"PATH": os.environ["PATH"], "PYTHONPATH": folder}, **as_nobody
        )
    assert done.stdout.split() == ['["1"]', "memory", "output", "files"], done.stderr


@pytest.mark.parametrize(
    ("program", "limits", "ending", "how"),
    [
        ("while True: pass", {"cpu_seconds": 1}, Ending.TIME, "1 s of processor time"),
        ("import time; time.sleep(600)", {"wall_seconds": 0.2}, Ending.TIME, "more than 0.2 s"),
        ("bytearray(600 * 2**20)", {}, Ending.MEMORY, "512 MiB"),
        ("while True: print('x' * 2**16)", {}, Ending.OUTPUT, "8,388,608 bytes"),
        ("import os\nwhile True: os.write(2, b'x' * 999)", {"output_bytes": 5000}, Ending.OUTPUT, "5,000 bytes"),
        ("open('/tmp/big', 'w').write('x' * 99999)", {"output_bytes": 5000}, Ending.OUTPUT, "5,000 bytes"),
        ("import os; os.write(1, b'1' * 99)", {"output_bytes": 9}, Ending.OUTPUT, "9 bytes"),  # cut, with no signal
        ("for n in range(10**9): open(f'/tmp/{n}', 'w')", {}, Ending.FILES, "more than 1,000 files"),
        ("for n in range(21): open(str(n), 'w')", {}, Ending.FILES, "more than 20 files"),
        ("for n in 'ab': open(n, 'w').truncate(2**23)", {}, Ending.FILES, "bytes in files"),
        ("import os; os.mkdir('folder')", {}, Ending.FILES, "not a plain file"),
        ("raise SystemExit(3)", {}, Ending.CRASHED, "status 3"),
    ],
)
def test_a_program_that_goes_over_a_limit_is_ended_and_told_which(program, limits, ending, how):
    done = run(program, **limits)
    assert (done.ending, done.output, done.files) == (ending, b"", {})
    assert how in done.how


def test_scratch_space_runs_out():
    done = run("for n in range(9): open(f'/tmp/{n}', 'w').write('x' * 2**18)", scratch_bytes=2**20)
    assert "No space left on device" in done.errors


def test_a_link_that_it_leaves_is_not_followed(tmp_path):
    (secret := tmp_path / "secret").write_text("hunter2")
    done = run(f"import os; os.symlink({str(secret)!r}, 'report.txt')")
    assert (done.ending, done.files) == (Ending.FILES, {})


def test_it_dies_with_its_parent():
    program = "import time; open('began', 'w'); time.sleep(600)"
    script = f"from recovery.agent.skills.sandbox.running import run; run({program!r}, b'')"
    with subprocess.Popen([sys.executable, "-c", script]) as parent:

        def inside():
            found = psutil.Process(parent.pid).children(recursive=True)
            return found if any(os.access(f"/proc/{each.pid}/cwd/began", os.F_OK) for each in found) else None

        try:
            processes = wait_for(inside)
        finally:
            parent.kill()
    wait_for(lambda: not any(map(is_alive, processes)), seconds=20)


@pytest.mark.parametrize(
    ("bubblewrap", "said"),
    [
        (None, "Install bubblewrap"),
        ("echo 'bwrap: No permissions to create new namespace' >&2; exit 1", "No permissions.*needs user namespaces"),
        ("exit 0", "did not start"),
    ],
)
def test_without_a_sandbox_nothing_runs_and_no_program_is_blamed(tmp_path, monkeypatch, bubblewrap, said):
    running.identity()
    if bubblewrap:
        (tmp_path / "bwrap").write_text(f"#!/bin/sh\n{bubblewrap}\n")
        (tmp_path / "bwrap").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    with pytest.raises(Unavailable, match=said):
        run(f"open({str(tmp_path / 'ran')!r}, 'w')")
    assert not (tmp_path / "ran").exists()


def test_a_program_cannot_pass_its_own_failure_off_as_the_sandboxs():
    assert run("raise SystemExit('bwrap: No permissions to create new namespace')").ending == Ending.CRASHED
    assert run("import os; os.kill(0, 9)").ending != Ending.CLEAN


def test_another_system_is_told_what_it_lacks(monkeypatch):
    monkeypatch.setattr(sys, "platform", "darwin")
    with pytest.raises(Unavailable, match="needs Linux"):
        running.require()
