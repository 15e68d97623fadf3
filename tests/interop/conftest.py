import socket
from pathlib import Path

import pytest

from tests.interop.office import Office
from tests.servers.instance import Instance
from tests.servers.receiver import Receiver


@pytest.fixture(scope="module")
def office(tmp_path_factory, migrated_cluster):
    environment = {"CAPYWEB_WORKER_PROCESSES": "2", "PYTHONPATH": str(Path(__file__).parents[2])}
    with (
        Receiver() as receiver,
        Instance(tmp_path_factory.mktemp("office"), environment=environment, cluster=migrated_cluster) as instance,
    ):
        yield Office(instance, receiver)


@pytest.fixture
def nowhere():
    """An address that is bound, so that nobody else can take it, and not listening."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"http://127.0.0.1:{held.getsockname()[1]}"
