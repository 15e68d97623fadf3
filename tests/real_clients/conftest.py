import sys

import pytest

from tests.interop.conftest import office  # noqa: F401
from tests.real_clients.environments import CHECKOUT, uv


@pytest.fixture(scope="session")
def wheel(tmp_path_factory):
    """Of capyweb-client, and built by way of its source distribution."""
    folder = tmp_path_factory.mktemp("dist")
    uv("build", "--python", sys.executable, "--out-dir", folder, CHECKOUT / "capyweb/client")
    return next(folder.glob("*.whl"))
