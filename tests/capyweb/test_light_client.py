"""The distribution capyweb-client, as built. `make real-clients` installs it beside real frameworks."""

import os
import subprocess
import sys
import tomllib
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
from hatchling.builders.wheel import WheelBuilder
from packaging.requirements import Requirement

from capyweb.client._commands import COMMANDS

CHECKOUT = Path(__file__).parents[2]
CLIENT = CHECKOUT / "capyweb/client"
SCRIPT = "from _capyweb_client._commands import main; main()"


def project(folder):
    return tomllib.loads((folder / "pyproject.toml").read_text())["project"]


def needed_by(requirements):
    for each in map(Requirement, requirements):
        if not each.marker or each.marker.evaluate({"extra": ""}):
            yield (found := distribution(each.name))
            yield from needed_by(found.requires or [])


@pytest.fixture(scope="module")
def site(tmp_path_factory):
    """The wheel, and only the packages that it asks for."""
    site = tmp_path_factory.mktemp("site")
    [wheel] = WheelBuilder(str(CLIENT)).build(directory=str(tmp_path_factory.mktemp("dist")), versions=["standard"])
    with zipfile.ZipFile(wheel) as built:
        built.extractall(site)
    for package in {each.name: each for each in needed_by(project(CLIENT)["dependencies"])}.values():
        for name in {file.parts[0] for file in package.files} - {"..", "__pycache__"}:
            (site / name).symlink_to(package.locate_file(name))
    return site


def python(path, *words):
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(map(str, path))}
    return subprocess.run([sys.executable, "-SP", *words], env=environment, capture_output=True, text=True)


def test_it_is_at_most_fifteen_packages_and_agrees_with_the_server(site):
    client, server = project(CLIENT), project(CHECKOUT)
    assert len(list(site.glob("*.dist-info"))) <= 15
    assert client["version"] == server["version"]
    assert {*client["dependencies"], *client["optional-dependencies"]["mcp"]} <= set(server["dependencies"])


def test_it_shares_no_file_with_the_server(site):
    servers = {file.distribution_path for file in WheelBuilder(str(CHECKOUT)).recurse_included_files()}
    assert "capyweb/client/__init__.py" in servers
    assert [name for name in servers if (site / name).exists()] == []
    assert {each.name for each in (site / "capyweb").glob("*.*")} == {"client.py", "py.typed"}
    assert (site / "_capyweb_client/py.typed").exists()


def test_every_module_imports_without_the_server(site):
    modules = [f"_capyweb_client.{each.stem}" for each in CLIENT.glob("_[a-z]*.py") if each.stem != "_bridge"]
    done = python([site], "-c", f"import {', '.join(modules)}; from capyweb.client import Capyweb, NotDone")
    assert (done.returncode, done.stderr) == (0, "")


def test_alone_it_offers_its_own_commands_and_says_what_the_others_need(site):
    offered = python([site], "-c", SCRIPT).stdout
    assert all(name in offered for name in COMMANDS)
    for command, said in ("up", "need the server's package, capyweb"), ("mcp", "with its extra [mcp]"):
        done = python([site], "-c", SCRIPT, command)
        assert (done.returncode, said in done.stderr, "Traceback" in done.stderr) == (1, True, False)


def test_beside_the_server_it_gives_way(site):
    both = [site, CHECKOUT, *sys.path]
    assert "reset-password" in python(both, "-c", SCRIPT).stdout
    assert python(both, "-c", "import capyweb.client as c; print(c.__file__)").stdout == f"{CLIENT}/__init__.py\n"


@pytest.mark.parametrize("command", COMMANDS)
def test_an_agent_side_command_is_reached_without_loading_the_server_or_a_library(command):
    done = python([CHECKOUT], "-m", "capyweb", command, "--help")  # no installed package is on this path
    assert (done.returncode, done.stderr) == (0, "")
