"""A real `capyweb up` in a folder of its own, to talk to and to kill parts of."""

import socket
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any, Literal, Self, TypeVar

import httpx2
import psutil

from capyweb.data_folder import DataFolder
from capyweb.errors import SetupError
from capyweb.up.children import die_with_parent, python

T = TypeVar("T")
Role = Literal["postgresql", "redis", "web", "agent", "recovery", "sweeper", "demo"]


class Instance:
    """`with Instance(…) as instance` starts it, waits until it is healthy, and leaves no process behind."""

    def __init__(
        self, folder: Path, *arguments: str, environment: Mapping[str, str], program: Sequence[str] = ()
    ) -> None:
        """`environment` is all that it gets, but for the name of its data folder."""
        self.folder = folder
        self.data = DataFolder(folder.resolve() / "data")
        self.port = free_port()
        self.url = f"http://127.0.0.1:{self.port}"
        self.environment = {"CAPYWEB_DATA_DIR": str(self.data.path), **environment}
        self.log = folder / "up.log"
        self.up: subprocess.Popen[bytes] | None = None
        self._arguments = arguments
        self._program = program or python("capyweb")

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
        with self.log.open("wb") as log:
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
                self.up.terminate()  # a send may have been left hanging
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
        return self.log.read_text(errors="replace")

    def is_healthy(self) -> bool:
        assert self.up, "it was never started"
        if self.up.poll() is not None:
            raise SetupError(f"The instance has stopped. It printed:\n{self.output}")
        return is_serving(self.url)

    def wait_until_healthy(self, seconds: float = 120) -> None:
        wait_for(self.is_healthy, seconds=seconds, explain=lambda: self.output)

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
        if done.returncode:
            raise SetupError(done.stderr)
        return done.stdout.strip()

    @cached_property
    def owner_token(self) -> str:
        return self.token("owner")

    def call(
        self, method: str, path: str, body: Any = None, *, token: str | None = None, url: str = "", seconds: float = 30
    ) -> httpx2.Response:
        """Calls /api/v1 + `path`, as an owner unless given a token. An empty token sends none.

        `url` names another web process than the one of `up`.
        """
        token = self.owner_token if token is None else token
        headers = {"Authorization": f"Bearer {token}"} if token else {}
        with plain_client(timeout=seconds) as client:
            return client.request(method, f"{url or self.url}/api/v1{path}", json=body, headers=headers)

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


def plain_client(*, timeout: float = 30) -> httpx2.Client:
    """For loopback. Plain HTTP has no certificate, and loading the authorities would take longer than a call."""
    return httpx2.Client(timeout=timeout, trust_env=False, verify=False)


def is_serving(url: str) -> bool:
    with suppress(httpx2.TransportError), plain_client(timeout=5) as client:
        return client.get(f"{url}/healthz").status_code == 200
    return False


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
        if asked_at >= deadline:
            raise TimeoutError(f"Still not so after {seconds:g} s. {explain()}")
        time.sleep(min(max(0.1, 10 * (time.monotonic() - asked_at)), 0.7))
