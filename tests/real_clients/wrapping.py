"""Real servers behind `capyweb wrap`, from its wheel, with the official clients. Run `make real-wrap`."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from contextlib import ExitStack, contextmanager, suppress
from itertools import count
from pathlib import Path

import httpx2
import pytest

from tests.pages import filled_in
from tests.real_clients.environments import Environment, run
from tests.servers.instance import clean_environment, wait_for

HERE = Path(__file__).parent
NPM_PACKAGES = [
    f"@modelcontextprotocol/{each}" for each in ("client@2", "sdk@1", "server-filesystem", "server-everything")
]
CLIENTS = ["python legacy", "python auto", "typescript sdk-1", "typescript legacy", "typescript auto"]
_NUMBERS = count(1)


@pytest.fixture(scope="module")
def programs(tmp_path_factory, wheel):
    folder = tmp_path_factory.mktemp("programs")
    run("npm", "install", "--prefix", folder, "--no-audit", "--no-fund", *NPM_PACKAGES)
    shutil.copy(HERE / "mcp_client.mjs", folder)
    git = Environment(folder / "git", "--compile-bytecode", "mcp-server-git")
    print(f"\n{run('npm', 'list', cwd=folder)}mcp-server-git {git.versions()['mcp-server-git']}")
    return {
        "capyweb": [Environment(folder / "light", "--compile-bytecode", wheel).capyweb],
        "python": [sys.executable, HERE / "mcp_client.py"],
        "typescript": ["node", folder / "mcp_client.mjs"],
        "filesystem": [folder / "node_modules/.bin/mcp-server-filesystem"],
        "everything": [folder / "node_modules/.bin/mcp-server-everything"],
        "git": [folder / "git/bin/mcp-server-git", "--repository"],
    }


@pytest.fixture(scope="module")
def browser(office):
    sign_in = (
        "from django.test import Client; from ledger import accounts; client = Client();"
        "client.force_login(accounts.ensure('owner', 'owner')); print(client.cookies.output(attrs=[], header=''))"
    )
    cookie = office.instance.run("shell", "-v", "0", "-c", sign_in).stdout.strip().split("=")
    with httpx2.Client(base_url=office.url, cookies=dict([cookie]), trust_env=False, timeout=60) as client:
        yield client


@pytest.fixture
def trial(programs, office, browser, tmp_path):
    class Trial:
        name, folder, flag = f"server-{next(_NUMBERS)}", tmp_path / "work", tmp_path / "flag"

        def wrapped(self, *command):
            return [*programs["capyweb"], "wrap", self.name, "--", *command]

        def server(self, which):
            return [*programs[which], self.folder]

        @contextmanager
        def client(self, which, command, environment=None):
            language, era = which.split()
            environment = environment or {"CAPYWEB_URL": office.url, "CAPYWEB_TOKEN": office.tokens["bot"]}
            options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.DEVNULL, "text": True}
            with subprocess.Popen(
                [*programs[language], era, *command], env=clean_environment() | environment, **options
            ) as process:
                yield Session(process)

        def confirm(self, **fields):
            """On the page, as it is filled in but with every tool allowed."""
            query = "SELECT id FROM recovery_toollist WHERE name = %s"
            ((listed,),) = wait_for(lambda: office.ask(query, self.name))
            assert f"/settings/tools/{listed}" in browser.get("/").text
            form = filled_in(browser.get(f"/settings/tools/{listed}").text)
            allowed = {name: "allow" for name in form if name.startswith("choice.")}
            assert browser.post(f"/settings/tools/{listed}", data=form | allowed | fields).status_code == 302

        def states(self, action):
            query = "SELECT state FROM ledger_operation o JOIN ledger_destination d ON d.id = destination_id"
            return [
                each
                for (each,) in office.ask(
                    f"{query} WHERE name = %s AND action = %s ORDER BY created_at", self.name, action
                )
            ]

        def git(self, *words):
            return run("git", *words, cwd=self.folder)

    Trial.folder.mkdir()
    for words in (
        "init -b main",
        "config user.name Olga",
        "config user.email o@acme.example",
        "commit --allow-empty -m Start",
    ):
        Trial().git(*words.split())
    return Trial()


class Session:
    def __init__(self, process):
        self.process = process
        self.opening = json.loads(process.stdout.readline())

    def begin(self, name, /, **arguments):
        print(json.dumps({"name": name, "arguments": arguments}, default=str), file=self.process.stdin, flush=True)

    def result(self):
        return json.loads(self.process.stdout.readline())

    def call(self, name, /, **arguments):
        self.begin(name, **arguments)
        return self.result()

    def text(self, name, /, **arguments):
        result = self.call(name, **arguments)
        assert "raised" not in result, result
        return "ERROR " * bool(result.get("isError")) + " ".join(each["text"] for each in result["content"])


@pytest.mark.parametrize("client", CLIENTS)
def test_the_filesystem_server(trial, client):
    path, server = trial.folder / "switch", trial.server("filesystem")
    with trial.client(client, server) as direct, trial.client(client, trial.wrapped(*server)) as session:
        assert session.opening == direct.opening
        print(f"\n{client} speaks {session.opening['version']} with it")
        assert "has yet to allow it" in session.text("write_file", path=path, content="on")
        trial.confirm()
        for each in "on", "off", "on":
            assert session.text("write_file", path=path, content=each).startswith("Successfully")
        assert path.read_text() == "on"
        for read in "read_text_file", "read_media_file":
            assert session.call(read, path=path) == direct.call(read, path=path)

        move = {"source": path, "destination": trial.folder / "moved"}
        assert session.text("move_file", **move).startswith("Successfully")
        assert session.text("move_file", **move).startswith("Already done")
        outside = {"path": trial.folder.parent / "outside", "content": "on"}
        assert session.call("write_file", **outside) == direct.call("write_file", **outside)
        assert trial.states("write_file") == ["recorded"] * 3 + ["unknown"]


@pytest.mark.parametrize("client", CLIENTS)
def test_the_git_server(trial, client):
    server, here = trial.server("git"), {"repo_path": trial.folder}
    with trial.client(client, server) as direct, trial.client(client, trial.wrapped(*server)) as session:
        assert session.opening == direct.opening
        print(f"\n{client} speaks {session.opening['version']} with it")
        trial.confirm(**{"repeats.git_checkout": "on"})
        (trial.folder / "a").write_text("a")
        session.text("git_add", **here, files=["a"])
        assert session.text("git_commit", **here, message="Add a").startswith("Changes committed")
        assert session.text("git_commit", **here, message="Add a").startswith("Already done")
        assert trial.git("log", "--format=%s").split("\n") == ["Add a", "Start", ""]
        session.text("git_create_branch", **here, branch_name="on")
        for each in "on", "main", "on":
            session.text("git_checkout", **here, branch_name=each)
        assert trial.git("branch", "--show-current") == "on\n"
        assert session.call("git_log", **here) == direct.call("git_log", **here)
        assert session.text("git_checkout", **here, branch_name="missing").startswith("ERROR")
        assert trial.states("git_checkout") == ["recorded"] * 3 + ["unknown"]


def test_images_resources_and_structured_results_arrive_as_they_were_sent(trial, programs):
    server = programs["everything"]
    with trial.client("python auto", server) as direct, trial.client("python auto", trial.wrapped(*server)) as session:
        session.call("echo", message="so that its list is the last one")
        trial.confirm()
        for name, arguments in (
            ("get-tiny-image", {}),
            ("get-resource-links", {}),
            ("get-structured-content", {"location": "Chicago"}),
        ):
            assert not (result := session.call(name, **arguments)).get("isError")
            assert result == direct.call(name, **arguments)


def test_a_rewritten_configuration_works(trial, programs, office, tmp_path):
    command, *args = map(str, trial.server("filesystem"))
    (config := tmp_path / "mcp.json").write_text(
        json.dumps({"mcpServers": {trial.name: {"command": command, "args": args}}})
    )
    environment = clean_environment() | {"CAPYWEB_TOKEN": office.tokens["bot"], "XDG_STATE_HOME": str(tmp_path)}
    run(*programs["capyweb"], "wrap-config", config, "--url", office.url, "--yes", env=environment)
    entry = json.loads(config.read_text())["mcpServers"][trial.name]
    with trial.client("typescript sdk-1", [entry["command"], *entry["args"]], entry["env"]) as session:
        trial.confirm()
        session.text("write_file", path=trial.folder / "a", content="on")
    assert ((trial.folder / "a").read_text(), trial.states("write_file")) == ("on", ["recorded"])


@pytest.mark.parametrize("guard", ["without Capyweb", "with a lookup", "with no lookup"])
@pytest.mark.parametrize("client", ["python auto", "typescript sdk-1"])
def test_five_kills_after_the_effect_each_followed_by_a_resend(trial, client, guard):
    """The edit adds a line each time that it runs. With Capyweb, the server and the wrapper take turns to be killed."""
    command = [sys.executable, HERE / "withholding.py", trial.flag, *trial.server("filesystem")]
    is_guarded, paths = guard != "without Capyweb", [trial.folder / f"log-{number}" for number in range(5)]
    if is_guarded:
        with trial.client(client, command := trial.wrapped(*command)):
            lookup = {
                "lookup.edit_file": "read_text_file",
                "lookup_test.edit_file": "contains {arguments.edits.0.newText}",
            }
            trial.confirm(**lookup if guard == "with a lookup" else {})

    def edit(path):
        return {"path": path, "edits": [{"oldText": "END", "newText": "paid\nEND"}]}

    for number, path in enumerate(paths):
        path.write_text("END")
        trial.flag.touch()
        with trial.client(client, command) as session:
            session.begin("edit_file", **edit(path))
            pids = json.loads(wait_for(trial.flag.read_text))
            trial.flag.unlink()
            for pid in pids["wrapper" if is_guarded and number % 2 else "server"]:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)
            assert {"raised", "isError"} & session.result().keys()
        if guard != "with no lookup":
            with trial.client(client, command) as session:
                said = session.text("edit_file", **edit(path))
            assert said.startswith("Already done" if is_guarded else "```diff"), said
    if guard == "with no lookup":  # together, since each waits 45 s for a person
        with ExitStack() as stack:
            sessions = [stack.enter_context(trial.client(client, command)) for _ in paths]
            for session, path in zip(sessions, paths, strict=True):
                session.begin("edit_file", **edit(path))
            for session in sessions:
                assert re.search("outcome is unknown.*/questions/", session.result()["content"][0]["text"])
    duplicates = sum(path.read_text().count("paid") - 1 for path in paths)
    print(f"\n| {client} | {guard} | {duplicates} duplicates | {', '.join(trial.states('edit_file'))} |")
    assert duplicates == (0 if is_guarded else 5)
    assert trial.states("edit_file") == {"with a lookup": ["confirmed"] * 5, "with no lookup": ["unknown"] * 5}.get(
        guard, []
    )
