"""`make conformance`: the official MCP suite, with what each revision of the protocol requires.

A run fails on any failure that is not listed under expected/, and on any listed one that now passes.
"""

import os
import re
import socket
import subprocess
import sys
import threading
from pathlib import Path

import pytest
import uvicorn

from capyweb.up.binaries import cache_folder
from tests.conformance import server
from tests.conformance.bridge import bridge
from tests.conformance.front import front
from tests.servers.instance import CAPYWEB, clean_environment
from tests.servers.shop import terms

PACKAGES = ["@modelcontextprotocol/conformance@0.2.0-alpha.12"]
REVISIONS = ["2025-11-25", "2026-07-28"]
pytestmark = pytest.mark.filterwarnings("ignore:.* is deprecated as of 2026")  # the earlier revision requires it

HERE = Path(__file__).parent
# The suite breaks off calls of these, or forges their state. As writes, they would rightly wait for a person.
LEFT_IN_DOUBT = "test_input_required_result_elicitation", "test_input_required_result_tampered_state"


@pytest.fixture(scope="session")
def environment():
    """With the suite on its PATH, and the Node 22 that it needs. Both are fetched once."""
    node, packages = cache_folder() / "nodejs-22", cache_folder() / "mcp-conformance"
    if not node.exists():
        node.parent.mkdir(parents=True, exist_ok=True)
        subprocess.run([sys.executable, "-m", "capyweb.up.fetch", "nodejs=22", node], check=True)
    path = os.pathsep.join([str(node / "bin"), str(packages / "node_modules/.bin"), os.environ["PATH"]])
    environment = clean_environment() | {"PATH": path, "PYTHONPATH": str(HERE.parents[1])}
    install = ["npm", "install", "--prefix", packages, "--silent", "--no-audit", "--no-fund", "--prefer-offline"]
    subprocess.run([*install, "--save-exact", *PACKAGES], check=True, env=environment)
    return environment


@pytest.fixture
def suite(environment, tmp_path):
    def run(subject, revision, *words, also_claimed="json-schema-2020-12|server-s(?:ession|se)"):
        """`also_claimed` matches scenarios that the revision does not require, and so leaves out of the exit code."""
        expected = ["--requirements", revision, "--expected-failures", HERE / f"expected/{subject}-{revision}.yaml"]
        command = ["conformance", *words, *expected]
        done = subprocess.run(command, cwd=tmp_path, env=environment, stdout=subprocess.PIPE, text=True)
        print(f"\n{subject}, {revision}:", done.stdout.rpartition("SUMMARY ===")[2])
        assert done.returncode == 0
        assert not re.findall(rf"✗ ({also_claimed})\S*:", done.stdout)

    return run


def set_up(instance, name, kind, **config):
    """Returns the token of an agent that may use all of its actions."""
    token = instance.token("agent", name=name)
    assert instance.call("POST", "/destinations", {"name": name, "kind": kind, "config": config}).is_success
    allow = [{"destination": name, "action": each, "resources": ["*"]} for each in config["actions"]]
    assert instance.call("POST", "/grants", terms(max_operations=1000) | {"allow": allow, "holder": name}).is_success
    return token


@pytest.fixture(scope="module")
def served(instance):
    """The address of Capyweb's MCP server, with an `mcp` destination's tools: reads, as the suite gives no key."""
    listening = socket.create_server(("127.0.0.1", 0))
    behind = uvicorn.Server(uvicorn.Config(server.build().streamable_http_app(), log_level="critical", ws="none"))
    threading.Thread(target=behind.run, args=[[listening]], daemon=True).start()
    actions = {name: {"reads": True} for name in server.SCHEMAS}
    token = set_up(
        instance, "fixture", "mcp", url=f"http://127.0.0.1:{listening.getsockname()[1]}/mcp", actions=actions
    )
    ahead = front(port=instance.port, token=token, destination="fixture")
    ahead.start()
    yield f"http://127.0.0.1:{ahead.server_port}/mcp"
    ahead.stop()
    behind.should_exit = True


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_connector_as_a_client(suite, revision):
    suite("client", revision, "client", "--command", f"{sys.executable} -m tests.conformance.client")


@pytest.mark.parametrize("revision", REVISIONS)
def test_capywebs_own_server(suite, served, revision):
    suite("server", revision, "server", "--url", served, also_claimed="json-schema-2020-12|http-")


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_wrapper(suite, environment, instance, revision):
    name, write = f"wrapped-{revision}", {"repeats": "safe", "errors_have_no_effect": True}
    actions = {each: {"reads": True} if each in LEFT_IN_DOUBT else write for each in server.SCHEMAS}
    ours = {"CAPYWEB_URL": instance.url, "CAPYWEB_TOKEN": set_up(instance, name, "agent", actions=actions)}
    command = [*CAPYWEB, "wrap", name, "--", sys.executable, "-m", "tests.conformance.server"]
    with bridge(command, environment | ours) as url:
        suite("wrapper", revision, "server", "--url", url)


@pytest.mark.parametrize("revision", REVISIONS)
def test_the_same_scenarios_fail_without_the_wrapper(suite, environment, revision):
    with bridge([sys.executable, "-m", "tests.conformance.server"], environment) as url:
        suite("wrapper", revision, "server", "--url", url)
