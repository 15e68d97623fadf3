"""A real `capyweb up` in a folder of its own, for tests to talk to and to kill parts of."""

import os
import socket
import subprocess
import sys
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, TypeVar
from unittest import mock

import httpx
import psutil

from capyweb import keys
from capyweb.data_folder import DataFolder
from capyweb.up.children import die_with_parent

T = TypeVar("T")
Role = Literal["postgresql", "redis", "web", "agent", "recovery", "sweeper", "demo"]
CAPYWEB = (str(Path(sys.executable).with_name("capyweb")),)


class Instance:
    """`with Instance(folder) as instance` starts it, waits until it is healthy, and leaves no process behind."""

    def __init__(
        self,
        folder: Path,
        *arguments: str,
        environment: Mapping[str, str] | None = None,
        program: Sequence[str] = CAPYWEB,
        cluster: Path | None = None,
    ) -> None:
        """With a `cluster`, it starts on a copy of that, and not for the first time."""
        self.folder = folder
        self.data = DataFolder(folder.resolve() / "data")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {**clean_environment(), "CAPYWEB_DATA_DIR": str(self.data.path), **(environment or {})}
        self._arguments = arguments
        self._program = program
        self._log = folder / "up.log"
        self.up: subprocess.Popen[bytes] | None = None
        if cluster:
            with mock.patch.dict(os.environ, self.environment, clear=True):
                keys.create_missing(self.data, database_exists=False)
            copy_cluster(cluster, self.data.cluster)

    def __enter__(self) -> Self:
        try:
            self.start()
        except BaseException:
            self.kill_everything()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()

    def start(self, *, wait: bool = True) -> None:
        self.folder.mkdir(parents=True, exist_ok=True)
        with self._log.open("wb") as log:
            self.up = subprocess.Popen(
                [*self._program, "up", "--port", str(self.port), *self._arguments],
                cwd=self.folder,
                env=self.environment,
                stdout=log,
                stderr=log,
                preexec_fn=die_with_parent,
            )
        if wait:
            self.wait_until_healthy()

    def stop(self) -> None:
        try:
            if self.up:
                self.up.terminate()
                with suppress(subprocess.TimeoutExpired):
                    self.up.wait(8)
                self.up.terminate()  # a test may have left a send hanging
                self.up.wait(30)
        finally:
            self.kill_everything()

    def kill_everything(self) -> None:
        """As a power cut would: every process is frozen first, so that none reacts to the death of another."""
        if not self.up or self.up.poll() is not None:
            return
        up = psutil.Process(self.up.pid)
        up.suspend()
        doomed = [*up.children(recursive=True), up]
        for act in (psutil.Process.suspend, psutil.Process.kill):
            for process in doomed:
                with suppress(psutil.NoSuchProcess):
                    act(process)
        self.up.wait()

    @property
    def output(self) -> str:
        """What the latest start has printed."""
        return self._log.read_text(errors="replace")

    def is_healthy(self) -> bool:
        assert self.up, "it was never started"
        assert self.up.poll() is None, f"`up` exited:\n{self.output}"
        with suppress(httpx.TransportError):
            return httpx.get(f"{self.url}/healthz", trust_env=False, verify=False).status_code == 200
        return False

    def wait_until_healthy(self, seconds: float = 120) -> None:
        wait_for(self.is_healthy, seconds=seconds, explain=lambda: self.output)

    def link(self) -> str:
        """The set-up link, or once there is an owner the address, as `up` prints it."""
        printed = wait_for(lambda: [word for word in self.output.split() if word.startswith(self.url)])
        return printed[0]

    def run(self, *words: str, seconds: float = 120) -> subprocess.CompletedProcess[str]:
        return subprocess.run(
            [*self._program, *words],
            cwd=self.folder,
            env=self.environment,
            capture_output=True,
            text=True,
            timeout=seconds,
        )

    def token(self, role: str = "owner", *, name: str = "") -> str:
        done = self.run("token", name or role, "--role", role)
        assert done.returncode == 0, done.stderr
        return done.stdout.strip()

    @cached_property
    def owner_token(self) -> str:
        return self.token("owner")

    def call(self, method: str, path: str, body: Any = None, *, token: str | None = None) -> httpx.Response:
        """Calls /api/v1 + `path`, as an owner unless given a token. An empty token sends none."""
        token = self.owner_token if token is None else token
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        url = f"{self.url}/api/v1{path}"
        # Plain HTTP has no certificate, and loading the authorities for each call would take longer than the call.
        return httpx.request(method, url, json=body, headers=headers, timeout=30, trust_env=False, verify=False)

    def processes(self, role: Role | None = None) -> list[psutil.Process]:
        """The live processes of one role, or of all. A child of `up` comes before those that it forked."""
        assert self.up, "it was never started"
        found = []
        for child in psutil.Process(self.up.pid).children():
            with suppress(psutil.Error):
                if role is None or self._has_role(child, role):
                    found += [child, *child.children(recursive=True)]
        return list(filter(is_alive, found))

    def _has_role(self, child: psutil.Process, role: Role) -> bool:
        if role == "postgresql":  # root in a container may not look at another user's files
            return child.name() == "postgres"
        lock = f"{role}-worker.child" if role in ("agent", "recovery") else f"{role}.child"
        return any(file.path == str(self.data.run / lock) for file in child.open_files())


def clean_environment() -> dict[str, str]:
    """The test run's own, less what would point a command at the test run's servers."""
    ours = ("DATABASE_URL", "REDIS_URL", "CAPYWEB_", "DJANGO_")
    return {name: value for name, value in os.environ.items() if not name.startswith(ours)}


def copy_cluster(source: Path, target: Path) -> None:
    subprocess.run(["cp", "-Rp", source, target], check=True)  # unlike shutil, it keeps the owner


def free_port() -> int:
    """A connection is left to linger on it, so that for a minute nobody who asks for just any port is given it."""
    with socket.create_server(("127.0.0.1", 0)) as probe, socket.create_connection(probe.getsockname()):
        probe.accept()[0].close()
        return int(probe.getsockname()[1])


def is_alive(process: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def wait_for(condition: Callable[[], T | None], *, seconds: float = 60, explain: Callable[[], object] = str) -> T:
    """Returns the condition's first true value. A costly one, such as a request, is asked less often."""
    deadline = time.monotonic() + seconds
    while True:
        asked_at = time.monotonic()
        if value := condition():
            return value
        assert asked_at < deadline, f"still not so after {seconds} s\n{explain()}"
        time.sleep(min(max(0.1, 10 * (time.monotonic() - asked_at)), 0.7))
