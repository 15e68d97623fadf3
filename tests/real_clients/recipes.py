"""The recipes whose frameworks need environments of their own, run as they are printed."""

import json
import re
import subprocess
from contextlib import contextmanager

import pytest

from tests.interop.forking import QUIET
from tests.real_clients.environments import CHECKOUT, Environment, run
from tests.servers.instance import clean_environment, wait_for
from tests.servers.model import call, calls, done
from tests.servers.shop import Reply

PAGE = CHECKOUT / "docs/reference/recipes.md"
[PYDANTIC_AI] = re.findall(r"```python\n([^`]*?pydantic_ai.*?)```", PAGE.read_text(), re.DOTALL)
TYPESCRIPT, OLDER_IMPORTS = re.findall(r"```typescript\n(.*?)```", PAGE.read_text(), re.DOTALL)
OVER_MCP = {"typescript": TYPESCRIPT, "typescript-sdk-1": OLDER_IMPORTS + TYPESCRIPT.partition("\n")[2]}
NPM_PACKAGES = "@modelcontextprotocol/client@2 @modelcontextprotocol/sdk@1 openai tsx typescript @types/node@20"


@pytest.fixture(scope="module")
def python(tmp_path_factory, wheel):
    return Environment(tmp_path_factory.mktemp("pydantic-ai") / "env", "pydantic-ai", wheel).python


@pytest.fixture(scope="module")
def node_project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("typescript")
    run("npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *NPM_PACKAGES.split())
    print(f"\n{run('npm', 'list', cwd=folder)}")
    for name, source in OVER_MCP.items():
        (folder / f"{name}.mts").write_text(source)
    return folder


@pytest.fixture
def recipe(request, office, shop, model, tmp_path):
    class Recipe:
        """Its model calls for the refunds that are due, under new call ids each time, and then says "Done."."""

        def __init__(self, name, *, without="", **limits):
            self.name, self.destination = (
                name,
                office.destination(shop.config() if name in OVER_MCP else None, **limits),
            )
            if name in OVER_MCP:
                self.folder = request.getfixturevalue("node_project")
                self.command = ["node", "--import", "tsx", f"{name}.mts"]
            else:
                self.folder, self.command = tmp_path, [request.getfixturevalue("python"), "agent.py"]
                source = re.sub(without, "", PYDANTIC_AI).replace('"refunds"', f'"{self.destination}"')
                (tmp_path / "agent.py").write_text(source)

        @contextmanager
        def running(self, *orders):
            made = [self._call(each) for each in orders]
            first, last = calls(*made, usage=None), done(usage=None)
            model.policy = lambda request: last if request["messages"][-1]["role"] == "tool" else first
            variables = {"CAPYWEB_URL": office.url, "CAPYWEB_TOKEN": office.tokens["bot"], "SHOP_URL": shop.url}
            variables |= {"OPENAI_BASE_URL": model.url, "OPENAI_API_KEY": "none", "MODEL": "scripted"}
            with subprocess.Popen(
                [*self.command, "Refund what is due."],
                cwd=self.folder,
                env=clean_environment() | QUIET | variables | {"PYTHONDONTWRITEBYTECODE": ""},
                stdout=subprocess.PIPE,
                stderr=subprocess.STDOUT,
                text=True,
            ) as process:
                try:
                    yield process
                finally:
                    process.kill()

        def run(self, *orders):
            """Returns what the model was told of each."""
            with self.running(*orders) as process:
                output, _ = process.communicate()
            assert (process.returncode, output.endswith("Done.\n")) == (0, True), output
            return [json.dumps(each).lower() for each in model.results()[-len(orders) :]]

        def kill_after_the_effect(self, number):
            reply = shop.plan(Reply(held=True))
            with self.running(number) as process:
                wait_for(lambda: reply.arrived.is_set() or process.poll() is not None)
                process.kill()
                assert reply.arrived.is_set(), process.stdout.read()
            reply.release.set()

        def _call(self, number):
            arguments = {"order": str(number), "to": f"customer-{number}@acme.example"}
            if self.name in OVER_MCP:
                return call(f"{self.destination}__send", business_key=f"refund/{number}", **arguments)
            return call("refund", **arguments)

    return Recipe


def refunded(shop):
    return [int(json.loads(effect)["order"]) for effect in shop.effects]


@pytest.mark.parametrize(
    ("name", "without", "duplicates", "told"),
    [
        ("pydantic-ai", "", 0, "the outcome is unknown"),
        ("pydantic-ai", r"@capyweb\.guard.*\n", 5, r"\br-\d"),
        *((name, "", 0, r"\br-\d") for name in OVER_MCP),
    ],
)
def test_killed_after_the_effect_and_run_again_five_times(recipe, shop, name, without, duplicates, told):
    agent = recipe(name, without=without)
    for number in range(5):
        agent.kill_after_the_effect(number)
        assert re.search(told, agent.run(number)[0])
    assert (set(refunded(shop)), len(shop.effects) - 5) == (set(range(5)), duplicates)


@pytest.mark.parametrize("name", ["pydantic-ai", *OVER_MCP])
def test_the_model_is_told_what_waits_and_what_is_denied_and_only_the_approved_call_runs(recipe, office, shop, name):
    agent = recipe(name, ask_first=True)
    assert all("waiting" in each and "/questions/" in each for each in agent.run(1, 2, 3))
    assert shop.effects == []

    shop.plan(Reply(body=b"the first result"))
    office.decide(agent.destination, "refund/1", "approve")
    office.decide(agent.destination, "refund/2", "deny")
    for _ in range(2):
        approved, denied, undecided = agent.run(1, 2, 3)
        assert ("the first result" in approved, "denied" in denied, "waiting" in undecided) == (True, True, True)
    assert refunded(shop) == [1]


def test_without_its_hook_pydantic_ai_ends_the_run(recipe):
    with recipe("pydantic-ai", without=r", capabilities=\[hooks\]", ask_first=True).running(1) as process:
        output, _ = process.communicate()
    assert (process.returncode, "NotDone: Waiting" in output) == (1, True), output


def test_the_typescript_passes_a_strict_type_check(node_project):
    options = ["--noEmit", "--strict", "--skipLibCheck", "--module", "nodenext", "--types", "node"]
    assert run("node_modules/.bin/tsc", *options, *(f"{name}.mts" for name in OVER_MCP), cwd=node_project) == ""
