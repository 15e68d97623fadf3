"""Installs capyweb-client as users would. The frameworks are not pinned: the trial is of their current releases."""

import sys

import pytest

from tests.real_clients.environments import CHECKOUT, Environment, run, uv
from tests.servers.instance import clean_environment

GUARDED_TWICE = """
from capyweb.client import Capyweb

@Capyweb().guard({destination!r}, key="k")
def refund(to: str) -> str:
    print("ran")
    return "r-1"

print(refund("ana@acme.example"), refund("ana@acme.example"))
"""


def assert_it_guards(environment, office, *, after_importing="sys"):
    program = f"import {after_importing}\n{GUARDED_TWICE.format(destination=office.destination())}"
    variables = {"CAPYWEB_URL": office.url, "CAPYWEB_TOKEN": office.tokens["bot"]}
    quiet = {"CREWAI_DISABLE_TELEMETRY": "true", "OTEL_SDK_DISABLED": "true", "HOME": str(environment.folder)}
    assert environment.run(program, env=clean_environment() | variables | quiet) == "ran\nr-1 r-1\n"


def test_pip_installs_the_last_commit_from_a_git_url_in_fifteen_packages(tmp_path, office):
    commit = run("git", "rev-parse", "HEAD", cwd=CHECKOUT).strip()
    environment = Environment(tmp_path / "env", "pip")
    url = f"git+{CHECKOUT.as_uri()}@{commit}#subdirectory=capyweb/client"
    run(environment.python, "-m", "pip", "install", "--no-compile", f"capyweb-client @ {url}")
    environment.pip("uninstall", "pip")

    size = sum(file.stat().st_size for file in (environment.folder / "lib").rglob("*") if file.is_file())
    print(f"\n{len(environment.versions())} packages, {size / 1e6:.0f} MB without bytecode")
    assert len(environment.versions()) <= 15
    assert "need the server's package" in " ".join(run(environment.capyweb).split())
    assert_it_guards(environment, office)


@pytest.mark.parametrize(("name", "series"), [("crewai", ""), ("pydantic-ai", ""), ("mcp", "<2")])
def test_the_wheel_installs_beside_a_framework_and_changes_none_of_its_packages(tmp_path, wheel, office, name, series):
    environment = Environment(tmp_path / "env", name + series)
    before = environment.versions()
    environment.pip("install", wheel)

    print(f"\nBeside {name} {before[name]}, with pydantic {before['pydantic']} and mcp {before.get('mcp')}")
    assert before.items() < environment.versions().items()
    environment.pip("check")
    assert_it_guards(environment, office, after_importing=name.replace("-", "_"))


def test_with_the_server_in_either_order_both_work_and_either_outlasts_the_other(tmp_path, wheel, office):
    uv("build", "--python", sys.executable, "--wheel", "--out-dir", tmp_path, CHECKOUT)
    server = next(tmp_path.glob("*.whl"))
    environment = Environment(tmp_path / "env", "--constraint", CHECKOUT / "constraints.txt", server)

    environment.pip("install", wheel)
    assert "reset-password" in run(environment.capyweb)
    environment.pip("uninstall", "capyweb")
    assert_it_guards(environment, office)

    environment.pip("install", server)
    assert "reset-password" in run(environment.capyweb)
    environment.pip("uninstall", "capyweb-client")
    assert_it_guards(environment, office)
    # An installer deletes the script with either distribution, since both name it.
    assert "reset-password" in run(environment.python, "-m", "capyweb", cwd=tmp_path)
