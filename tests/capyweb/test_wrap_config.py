import io
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import TypeAdapter

from capyweb.client import _commands, _mcp_servers
from capyweb.client._jsonc import Node
from ledger.inputs import Name
from tests.servers.instance import CAPYWEB

URL, TOKEN = "https://capyweb.example", "capy_SECRET"
OURS = {"CAPYWEB_URL": URL, "CAPYWEB_TOKEN": TOKEN}
SERVERS = {
    "notes": {"command": "npx", "args": ["-y", "server", "--", "postgres://ana:SECRET@db//*x*/,]"]},
    "Git (café)": {"type": "stdio", "env": {"KEY": "SECRET"}, "command": "uvx", "args": [], "cwd": "/"},
    "bare": {"command": "server"},
    "remote": {"type": "http", "url": "https://mcp.example/SECRET"},
}
CLEAN = json.dumps({"theme": "dark", "mcpServers": SERVERS, "limit": 1.5}, indent=2, ensure_ascii=False) + "\n"


@pytest.fixture
def file(tmp_path, monkeypatch):
    for name, value in (OURS | {"HOME": str(tmp_path), "XDG_STATE_HOME": str(tmp_path / "state")}).items():
        monkeypatch.setenv(name, value)
    (file := tmp_path / "project/config.json").parent.mkdir()
    file.write_text(CLEAN)
    return file


@pytest.fixture
def command(file, capsys, monkeypatch):
    """Returns all that it printed, with the message that it exited with."""

    def command(*options, answer="y\n", path=file):
        monkeypatch.setattr(sys, "stdin", io.StringIO(answer))
        try:
            _commands.run(["wrap-config", str(path), *options])
        except SystemExit as error:
            print(f"Failed: {error}")
        said = "".join(capsys.readouterr())
        assert "SECRET" not in said
        return said

    return command


def servers(file):
    content = file.read_bytes()
    return Node.parse(content.decode(json.detect_encoding(content))).value["mcpServers"]


def wrapped(name, entry):
    args = ["wrap", name, "--", entry["command"], *entry.get("args", [])]
    return entry | {"command": CAPYWEB[0], "args": args, "env": OURS | entry.get("env", {})}


@pytest.mark.parametrize(
    "saved",
    [
        pytest.param(CLEAN.encode(), id="clean"),
        pytest.param(CLEAN.replace("\n", "\r\n").encode("utf-8-sig"), id="notepad"),
        pytest.param(CLEAN.encode("utf-16"), id="powershell"),
        pytest.param(json.dumps(json.loads(CLEAN), separators=(",", ":")).encode(), id="one line"),
        pytest.param(CLEAN.replace("\n", ' // a "comment", {\n').replace(": ", ": /* , */ ").encode(), id="comments"),
        pytest.param(CLEAN.replace('"\n', '",\n').replace("]\n", "],\n").encode(), id="trailing commas"),
    ],
)
def test_a_file_is_wrapped_once_and_undone_to_the_byte(file, command, saved):
    file.write_bytes(saved)

    said = command()
    assert f"  - npx [4 arguments]\n  + {CAPYWEB[0]} wrap notes -- npx [4 arguments]\n" in said
    assert "Leave 'remote' alone: it has an address. To guard it, add a destination of the kind `mcp`" in said
    names = {"notes": "notes", "Git (café)": "Git-cafe", "bare": "bare"}
    assert servers(file) == SERVERS | {key: wrapped(name, SERVERS[key]) for key, name in names.items()}
    assert [list(servers(file)), list(servers(file)["Git (café)"])] == [list(SERVERS), list(SERVERS["Git (café)"])]
    copy = Path(said.partition("as it was is at ")[2].splitlines()[0])
    assert (copy.read_bytes(), copy.stat().st_mode & 0o777, list(file.parent.iterdir())) == (saved, 0o600, [file])

    once = file.read_bytes()
    assert (b"\n" in once.replace(b"\r\n", b"")) == (b"\n" in saved.replace(b"\r\n", b""))
    assert ("nothing to change" in command(), file.read_bytes()) == (True, once)

    command("--undo")
    assert file.read_bytes() == saved
    assert "nothing to change" in command("--undo")


@pytest.mark.parametrize("answer", ["n\n", "\n", ""])
def test_without_a_yes_it_only_shows_the_change(file, command, answer):
    said = command(answer=answer)
    assert ("wrap notes" in said, "Failed: Nothing was changed" in said, file.read_text()) == (True, True, CLEAN)


@pytest.mark.parametrize("copies_are_lost", [False, True])
def test_undo_keeps_what_was_edited_since(file, command, tmp_path, copies_are_lost):
    command()
    edited = servers(file) | {"later": {"command": "later", "env": {}}}
    edited["bare"]["args"].append("--verbose")
    edited["notes"]["env"]["DEBUG"] = "1"
    file.write_text(json.dumps({"mcpServers": edited}, indent="\t", sort_keys=True))
    if copies_are_lost:
        shutil.rmtree(tmp_path / "state")

    command("--undo")
    expected = SERVERS | {"later": edited["later"], "bare": {"command": "server", "args": ["--verbose"]}}
    expected["notes"] = SERVERS["notes"] | {"env": {"DEBUG": "1"}}
    if copies_are_lost:
        expected["Git (café)"] = {key: value for key, value in SERVERS["Git (café)"].items() if value != []}
    assert json.loads(file.read_text())["mcpServers"] == expected


def test_names_are_valid_and_distinct_across_every_list_and_run(file, command):
    def listing(*names):
        return {name: {"command": "server"} for name in names}

    long, earlier = "x" * 48, {"old": wrapped("A-B-2", {"command": "server"})}
    document = {
        "mcpServers": listing("a b", "a-b", "日本", "", f"{long}1", f"{long}2", "-\x1b\ud800c") | earlier,
        "projects": {"/p": {"mcpServers": listing("a-b")}, "/q": {"history": []}},
        "servers": listing("code"),
        "mcp": {"servers": listing("settings")},
    }
    file.write_text(json.dumps(document))
    assert "\x1b" not in command()

    names = [each.destination for each in _mcp_servers.entries(Node.parse(file.read_text()))]
    in_the_first = ["a-b-4", "a-b", "server", "server-2", long, f"{long[2:]}-2", "c", "A-B-2"]
    assert TypeAdapter(list[Name]).validate_python(names) == [*in_the_first, "a-b-3", "code", "settings"]


@pytest.mark.parametrize(
    ("entry", "reason"),
    [
        (None, 'no "command"'),
        ({"command": ["npx"]}, 'no "command"'),
        ({"command": "npx", "args": "-y"}, '"args" is not a list'),
        ({"command": "npx", "env": None}, '"env" is not an object'),
        ({"command": "npx -y server --key SECRET"}, "seems to hold arguments"),
        ({"command": "npx", "env": {"CAPYWEB_TOKEN": "SECRET"}}, "of its own"),
        ({"command": "C:\\bin\\capyweb.exe", "args": ["mcp"]}, "already goes through Capyweb"),
        ({"command": "uv", "args": ["run", "capyweb", "wrap", "a", "--", "b"]}, "already goes through Capyweb"),
    ],
)
def test_a_server_that_cannot_be_wrapped_is_left_with_the_reason(file, command, entry, reason):
    file.write_text(json.dumps({"mcpServers": {"odd": entry, "bare": SERVERS["bare"]}}))
    assert reason in command()
    assert servers(file) == {"odd": entry, "bare": wrapped("bare", SERVERS["bare"])}


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (b"", "it is empty"),
        (b"```json\n{}\n```", "Remove the ``` lines"),
        (b"[]", "lists no servers"),
        (b'{"mcpServers": []}', "lists no servers"),
        (b'{"mcpServers": {', "ends too soon"),
        (b'{"a": "SECRET"\n "b": 2}', "Expecting ',' delimiter at line 2, column 2"),
        (b'{"a": "C:\\Users"}', "single backslash"),
        ("{\u201ca\u201d: 1}".encode(), "quotation mark \u201c"),
        ("{\xa0}".encode(), "U+00A0"),
        ('{\n"é": 1}'.encode("cp1252"), "Line 2 of"),
        pytest.param(b"[" * 100_000, "nested too deeply", id="deep"),
    ],
)
def test_a_file_that_cannot_be_read_is_left_with_the_cause(file, command, content, cause):
    file.write_bytes(content)
    assert (cause in command().partition("Failed: ")[2], file.read_bytes()) == (True, content)


def test_a_missing_file_token_or_address_is_explained(file, command, monkeypatch):
    assert "Failed: There is no file" in command(path=file.with_name("other.json"))
    assert "is not a file" in command(path=file.parent)
    assert "Failed: Capyweb's address must start" in command("--url", "localhost:8000")
    monkeypatch.delenv("CAPYWEB_TOKEN")
    assert ("Failed: There is no token" in command(), file.read_text()) == (True, CLEAN)


def test_a_link_the_permissions_and_the_owner_are_kept(file, command, tmp_path):
    (link := tmp_path / "link.json").symlink_to(file)
    file.chmod(0o640)
    if os.geteuid() == 0:
        os.chown(file, 1234, 1234)
    before = file.stat()
    command(path=link)
    after = file.stat()
    assert (link.is_symlink(), TOKEN in file.read_text()) == (True, True)
    assert (after.st_mode, after.st_uid, after.st_gid) == (before.st_mode, before.st_uid, before.st_gid)


def test_an_edit_made_while_it_asks_is_not_overwritten(file, command, monkeypatch):
    monkeypatch.setattr("builtins.input", lambda _: file.write_text("{}") and "y")
    assert "Failed: Another program has just changed" in command()
    assert (file.read_text(), list(file.parent.iterdir())) == ("{}", [file])


def test_it_warns_before_asking_where_the_token_could_be_committed(file, command, monkeypatch):
    def warns(path=file):
        return "could be committed" in command(answer="n\n", path=path)

    assert (warns(), warns(shutil.copy(file, file.with_name(".mcp.json")))) == (False, True)
    subprocess.run(["git", "init", "--quiet", file.parent], check=True)
    assert warns()
    file.with_name(".gitignore").write_text(file.name)
    assert not warns()
    subprocess.run(["git", "add", "--force", file.name], cwd=file.parent, check=True)
    assert warns()
    monkeypatch.setenv("CAPYWEB_TOKEN", "${env:CAPYWEB_TOKEN}")
    assert not warns()


def test_the_command_that_it_writes_starts_with_no_path(file):
    subprocess.run([sys.executable, "-m", "capyweb", "wrap-config", file, "--yes"], check=True, capture_output=True)
    started = subprocess.run([servers(file)["bare"]["command"], "--help"], env={}, cwd="/", capture_output=True)
    assert b"wrap-config" in started.stdout


@settings(derandomize=True, max_examples=60, deadline=None, database=None)
@given(st.data())
def test_no_layout_changes_what_wrapping_and_unwrapping_mean(data):
    gaps = st.sampled_from(["", " ", "\n\t", "\r\n", " // c,\n", "/* c] */"])

    def written(value):
        if isinstance(value, str):
            return data.draw(gaps) + json.dumps(value) + data.draw(gaps)
        is_list = isinstance(value, list)
        parts = [written(each) if is_list else f"{written(each)}:{written(value[each])}" for each in value]
        comma = data.draw(st.sampled_from(["", ","])) if parts else ""
        return ("[{}]" if is_list else "{{{}}}").format(",".join(parts) + comma + data.draw(gaps))

    optional = {"args": st.lists(st.text('a",/*\\]'), max_size=2), "env": st.sampled_from([{}, {"A": "//"}])}
    drawn = data.draw(st.fixed_dictionaries({"command": st.just("npx")}, optional=optional))
    text = written(dict(data.draw(st.permutations(list(drawn.items())))))

    original = _mcp_servers.Entry(("a",), Node.parse(text))
    behind = _mcp_servers.Entry(("a",), Node.parse(original.wrapped(CAPYWEB[0], "a", OURS)))
    again = behind.unwrapped(original)
    assert (behind.settings, Node.parse(again).value) == (wrapped("a", drawn), drawn)
    assert again.count(" c") == text.count(" c")
