"""Destinations that name their actions, from the API to what the destination saw."""

import json

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from ledger import accounts, exact_json, instance
from ledger import destinations as stored
from ledger.errors import Invalid
from ledger.models import Event, Grant, Operation
from recovery.connectors.registry import connect
from recovery.engine import destinations, grants
from recovery.engine.questions import asking
from recovery.mcp import results, tools
from tests.pages import words
from tests.recovery.web.settings.forms import as_shown
from tests.reporting import model_task
from tests.servers import model as scripted
from tests.servers.forge import ISSUES, NEW_ISSUE, TOKEN, Forge
from tests.servers.shop import lost_answer, terms
from tests.world import call, ending, fresh

NOTES = {
    "read_text_file": {"reads": True, "resource_field": "path"},
    "write_file": {"resource_field": "path", "repeats": "safe", "lease_seconds": 7},
}


@pytest.fixture
def forge():
    with Forge() as running:
        yield running


def allowing(*actions, destination="forge", resources=("*",), ask_first=False, **limits):
    entry = {"destination": destination, "resources": list(resources), "ask_first": ask_first}
    return terms(**limits) | {"allow": [entry | {"action": each} for each in actions]}


class Bot:
    def __init__(self, world, destination="forge"):
        self.world, self.destination = world, destination
        self.account, self.client = accounts.ensure("bot", "agent"), world.api("agent", "bot")

    def allow(self, *actions, **options):
        asked = allowing(*actions, destination=self.destination, **options) | {"holder": "bot"}
        response = call(self.world.api(), "POST", "/grants", asked)
        assert response.status_code == 201, response.content
        return Grant.objects.get(id=response.json()["id"])

    def post(self, path, action, arguments, **more):
        body = {"destination": self.destination, "action": action, "arguments": arguments, **more}
        return call(self.client, "POST", path, body)

    def do(self, action, **arguments):
        response = self.post("/operations", action, arguments, key=f"k{Operation.objects.count()}")
        assert response.status_code == 201, response.content
        self.world.work()
        return Operation.objects.get(id=response.json()["id"])

    def read(self, action="list_issues", **arguments):
        return self.post("/reads", action, arguments)


@pytest.fixture
def bot(world, forge):
    world.destination(exact(forge.config()), name="forge")
    return Bot(world)


def exact(config):
    return exact_json.loads(json.dumps(config))


def test_each_argument_goes_to_its_place_and_changes_nothing_else(world, forge):
    more = {
        "label": {"method": "PUT", "path": ISSUES + "/labels", "query": ["tags", "a b"], "body_field": "body"},
        "remove": {"method": "DELETE", "path": ISSUES},
    }
    world.destination(exact(forge.config(**more)), name="forge")
    (bot := Bot(world)).allow("comment", "pay", "label", "remove", max_amount={"USD": "50"})
    comment = bot.do("comment", repo="a/b?c#d", number=7, body="é & =")
    paid = bot.do("pay", customer="cus_1", amount="12.50", items=[{"price": "a&b=c"}], live=True, note=None)
    bot.do("label", repo="r", tags=["x&y", 2], body=[1, 2], **{"a b": False})
    bot.do("remove", repo="r")
    assert forge.writes == [
        ("POST", "/api/repos/a%2Fb%3Fc%23d/issues/7/comments", '{"body":"é & ="}'),
        ("POST", "/api/charges", "customer=cus_1&amount=12.50&items%5B0%5D%5Bprice%5D=a%26b%3Dc&live=true&note="),
        ("PUT", "/api/repos/r/issues/labels?tags=x%26y&tags=2&a%20b=false", "[1,2]"),
        ("DELETE", "/api/repos/r/issues", ""),
    ]
    assert forge.seen[1].headers["Content-Type"] == "application/x-www-form-urlencoded"
    assert {each.headers["Authorization"] for each in forge.seen} == {TOKEN}
    assert (comment.money, str(paid.money), paid.resources) == (None, "12.50 USD", ["cus_1"])
    assert [each.title for each in (comment, paid)] == [
        "Comment in forge for “a/b?c#d”",
        "Pay in forge for cus_1 (12.50 USD)",
    ]


@pytest.mark.parametrize(
    ("action", "arguments", "field"),
    [
        ("comment", {"repo": "..", "number": 1}, "arguments.repo"),
        ("create_issue", {"repo": "r"}, "arguments.title"),
        ("create_issue", {"repo": "r", "title": "t", "sudo": "root"}, "arguments.sudo"),
        ("pay", {"customer": "c", "amount": "1", "[amount]": "900"}, "arguments.[amount]"),
        ("comment", {"repo": "r", "number": 1, "_method": "DELETE"}, "arguments._method"),
        ("pay", {"customer": "c", "amount": "1", "Amount": "900"}, "arguments.Amount"),
        ("list_issues", {"repo": "r"}, "action"),
        ("send", {}, "action"),
    ],
)
def test_a_call_that_does_not_fit_its_action_is_refused(bot, forge, action, arguments, field):
    bot.allow("comment", "create_issue", "pay", "list_issues")
    response = bot.post("/operations", action, arguments, key="k")
    assert (response.status_code, response.json()["field"], forge.seen) == (422, field, [])


@pytest.mark.parametrize(
    ("name", "own", "field"),
    [
        ("a__b", {}, ""),
        ("a", [], ""),
        ("a", {"secret_headers": {"X": "y"}}, ".secret_headers"),
        ("a", {"path": "@other.example/"}, ".path"),
        ("a", {"path": "/{owner}"}, ".path"),
        ("a", {"reads": True, "method": "DELETE"}, ".method"),
        ("a", {"reads": True, "amount_field": "sum"}, ".amount_field"),
        ("a", {"lookup": {"path": "/all"}}, ".lookup.url"),
        ("a", {"title": "Pay {amount}"}, ".title"),
        ("a", {"schema": {"type": "array"}}, ".schema"),
        ("a", {"schema": {"properties": {"x": {"$ref": "#/$defs/absent"}}}}, ".schema"),
    ],
)
def test_a_mistake_in_an_action_is_named(name, own, field):
    with pytest.raises(Invalid) as refused:
        destinations.check_config("http", {"url": "https://api.example", "actions": {name: own}})
    assert refused.value.field == f"config.actions.{name}{field}"


def test_credentials_do_not_follow_an_action_to_another_server(world, forge):
    with Forge() as other:
        more = {"upload": {"url": other.url}, "peek": {"url": other.url, "reads": True}}
        world.destination(exact(forge.config(**more)), name="forge")
        (bot := Bot(world)).allow("upload", "peek")
        bot.do("upload", repo="r")
        bot.read("peek")
        assert [each.headers.get("Authorization") for each in other.seen] == [None, None]


def test_a_grant_limits_every_part_of_a_joined_resource(world, forge):
    place = "{arguments.owner}/{arguments.repo}"
    world.destination(exact(forge.config(star={"path": f"/{place}", "resource_field": place})), name="forge")
    (bot := Bot(world)).allow("star", resources=["acme/*"])
    for owner in "acme", "other":
        bot.do("star", owner=owner, repo="docs")
    assert forge.writes == [("POST", "/api/acme/docs", "{}")]
    refused = call(world.api(), "POST", "/grants", allowing("star", resources=["docs"]) | {"holder": "bot"})
    assert (refused.status_code, "is not a whole owner/repo" in refused.json()["detail"]) == (422, True)


def test_a_lost_answer_is_settled_by_the_actions_own_lookup(bot, forge, world):
    bot.allow("create_issue", "comment")
    forge.plan(lost_answer(), lost_answer())
    issue, comment = bot.do("create_issue", repo="r", title="Bug"), bot.do("comment", repo="s", number=1)
    world.wait(minutes=5)
    assert (fresh(issue).state, issue.title, len(forge.writes)) == ("confirmed", "New issue in r", 2)
    assert (fresh(comment).state, asking.open_question(comment).kind) == ("unknown", "outcome")


def test_a_lookup_can_use_the_actions_answer(world, forge):
    own = {"path": ISSUES, "lookup": {"path": ISSUES + "/{answer.id}", "settle_seconds": 1}}
    world.destination(exact(forge.config(open=own)), name="forge")
    (bot := Bot(world)).allow("open")
    issue = bot.do("open", repo="r", title="Bug")
    world.wait(minutes=1)
    assert (fresh(issue).state, forge.seen[1].target) == ("confirmed", "/api/repos/r/issues/1")


def test_adding_an_action_keeps_the_account_and_moving_one_does_not(bot, forge, world):
    def account_with(**more):
        world.reconfigure(exact(forge.config(**more)), name="forge")
        return stored.current_version(stored.named("forge")).account

    first = account_with()
    assert account_with(close={"path": "/close"}) == account_with() == first
    assert account_with(close={"path": "/elsewhere"}) != first
    assert account_with(comment={"path": "/elsewhere"}) != first
    assert account_with(close={"path": "/close"}) == first


def test_removing_the_first_action_keeps_the_account_and_reads_only_the_newest_version(world, forge, monkeypatch):
    def account_with(*names):
        world.reconfigure({"url": forge.url, "actions": {name: {"path": f"/{name}"} for name in names}}, name="forge")
        return stored.current_version(stored.named("forge")).account

    world.destination({"url": forge.url, "actions": {"a": {"path": "/a"}}}, name="forge")
    both, built, build = account_with("a", "b"), set(), destinations.connector
    monkeypatch.setattr(destinations, "connector", lambda version: built.add(version.number) or build(version))
    assert (account_with("b"), built) == (both, {2, 3})


@pytest.mark.parametrize("actions", [None, {"other": {}}, {"comment": {"reads": True}}])
def test_an_operation_whose_action_is_gone_is_never_sent(bot, forge, world, actions):
    bot.allow("comment", ask_first=True)
    waiting = bot.do("comment", repo="r", number=1)
    world.reconfigure({"url": forge.url} | ({"actions": actions} if actions else {}), name="forge")
    world.work()
    world.decide(waiting.task, "approve")
    assert (forge.seen, fresh(waiting).state) == ([], "not_started")
    page = world.browser().get(f"/questions/{asking.open_question(waiting).id}")
    assert page.status_code == 200


def test_a_read_passes_is_logged_without_content_and_uses_up_nothing(bot, forge):
    grant = bot.allow("list_issues", ask_first=True, max_operations=0)
    forge.records.append({"title": "Private"})
    found, missing = bot.read(repo="r", q="a b&c").json(), bot.read(repo="missing").json()
    assert (found["ok"], found["answer"]) == (True, '[{"title": "Private"}]')
    assert forge.seen[0].target == "/api/repos/r/issues?q=a%20b%26c"
    assert (missing["ok"], "404" in missing["message"], "forge-key" in missing["answer"]) == (False, True, False)
    logged = {"destination": "forge", "action": "list_issues", "grant": str(grant.id), "version": 1}
    assert list(Event.objects.filter(name="action.read").values_list("actor", "data")) == [("bot", logged)] * 2
    assert (Operation.objects.count(), fresh(grant).operations_used) == (0, 0)


@pytest.mark.parametrize(
    ("why", "status"),
    [("No grant", 403), ("revoked", 403), ("expired", 403), ("paused", 409), ("switched off", 409), ("propose", 422)],
)
def test_a_read_that_is_not_allowed_is_refused_and_says_why(bot, forge, world, why, status):
    grant = bot.allow("comment" if why in ("No grant", "propose") else "list_issues")
    if why == "revoked":
        grants.revoke(grant_id=grant.id, by=world.owner)
    world.skip(days=400 * (why == "expired"))
    instance.set_paused(paused=why == "paused", by=world.owner)
    destinations.set_status(stored.named("forge"), "off" if why == "switched off" else "on", by=world.owner)
    response = bot.read("comment" if why == "propose" else "list_issues", repo="r", number=1)
    assert (response.status_code, why in response.json()["detail"], forge.seen) == (status, True, [])
    assert not Event.objects.filter(name="action.read").exists()


def test_an_agents_own_tools_are_judged_action_by_action(world):
    world.destination({"actions": NOTES}, name="notes", kind="agent")
    (bot := Bot(world, "notes")).allow(*NOTES, resources=["docs/*"])
    assert bot.read("read_text_file", path="docs/a").json()["ok"]
    with CaptureQueriesContext(connection) as statements:
        assert bot.read("read_text_file", path="docs/a").json()["answer"] is None
    assert len(statements) == 2  # the token, and the event if the grant is as it was
    assert bot.read("read_text_file", path="keys/a").status_code == 403
    written = bot.do("write_file", path="docs/a", content="x")
    lease = call(bot.client, "POST", f"/operations/{written.id}/begin").json()
    assert (lease["seconds"], written.title) == (7, "Write file in notes for docs/a")


@pytest.mark.parametrize("change", ["revoke", "expire", "pause", "switch off", "reconfigure"])
def test_a_read_that_was_allowed_a_moment_ago_is_refused_after_any_change(world, change):
    world.destination({"actions": NOTES}, name="notes", kind="agent")
    (bot := Bot(world, "notes")).allow(*NOTES)
    assert [bot.read("read_text_file", path="a").status_code for _ in range(2)] == [200, 200]
    {
        "revoke": lambda: call(world.api(), "POST", f"/grants/{Grant.objects.get().id}/revoke"),
        "expire": lambda: world.skip(days=40_000),
        "pause": lambda: call(world.api(), "PUT", "/sending", {"paused": True}),
        "switch off": lambda: call(world.api(), "PATCH", "/destinations/notes", {"status": "off"}),
        "reconfigure": lambda: world.reconfigure({"actions": NOTES | {"read_text_file": {}}}, name="notes"),
    }[change]()
    assert bot.read("read_text_file", path="a").status_code in (403, 409, 422)
    assert Event.objects.filter(name="action.read").count() == 2


def test_a_call_reads_no_more_from_the_database_for_1500_actions(world):
    names = [f"action_{number}" for number in range(1500)]
    world.destination({"actions": {name: {"title": f"Do {name}"} for name in names}}, name="big", kind="agent")
    world.destination({}, name="small", kind="agent")
    counts = []
    for bot, actions in (Bot(world, "small"), ["send"]), (Bot(world, "big"), names):
        bot.allow(*actions)
        bot.do(actions[-1], n=1)
        with CaptureQueriesContext(connection) as statements:
            proposed = bot.post("/operations", actions[-1], {"n": 2}, key="again").json()
            assert call(bot.client, "POST", f"/operations/{proposed['id']}/begin").status_code == 201
        counts.append(len(statements))
    assert counts[0] == counts[1]
    assert "encrypted_config" in stored.current_version(stored.named("big")).get_deferred_fields()
    assert Operation.objects.get(id=proposed["id"]).task.goal == "Do action_1499 (again)"


def test_over_mcp_a_model_sees_the_real_fields_and_a_read_is_no_twin(bot, forge, world):
    grant = bot.allow("create_issue", "comment", "list_issues", max_operations=1)
    offered = {each.name: each.input_schema for each in tools.offered(bot.account)}
    assert offered["forge__create_issue"]["properties"].items() >= NEW_ISSUE["properties"].items()
    assert offered["forge__comment"]["required"] == ["business_key", "repo", "number"]
    assert offered["forge__comment"]["additionalProperties"] is True
    assert offered["forge__list_issues"]["required"] == ["repo"]
    before = tools.call("forge__list_issues", {"repo": "r"}, bot.account)
    for key in "one", "reworded":
        tools.call("forge__create_issue", {"repo": "r", "title": "Bug", "business_key": key}, bot.account)
        world.work()
    after = results.of_read(tools.call("forge__list_issues", {"repo": "r"}, bot.account))
    assert (before.text, "Bug" in after.content[0].text, len(forge.writes)) == ("[]", True, 1)
    assert fresh(grant).operations_used == 1
    assert [each.name for each in tools.offered(bot.account)] == ["forge__list_issues", "capyweb_status"]


def test_a_destination_with_no_schema_lets_a_grammar_write_any_field():
    tool = connect("http", {"url": "https://api.example/{arguments.id}", "resource_field": "to"}).tool("send")
    assert (tool.schema["required"], tool.schema["additionalProperties"]) == (["to", "id"], True)


def test_our_loop_reads_keeps_a_bounded_result_and_then_writes(bot, forge, world, model):
    world.model(model.config())
    forge.records.append({"title": "Long " * 100_000})
    model.plan(
        scripted.calls(scripted.call("forge__list_issues", repo="r"), scripted.call("forge__list_issues")),
        scripted.calls(scripted.call("forge__create_issue", repo="r", title="Bug")),
    )
    task = world.start(model_task(grant=allowing("list_issues", "create_issue", max_operations=1)))
    read, refused = model.results(1)
    assert (ending(task), task.operations.count(), len(forge.writes)) == ("completed", 1, 1)
    assert (read.startswith('[{"title": "Long'), "left out" in read, len(read) < 101_000) == (True, True, True)
    assert "arguments.repo: is required" in refused
    shown = {each["function"]["name"]: each["function"]["parameters"] for each in model.requests[0]["tools"]}
    assert shown["forge__create_issue"]["properties"].items() >= NEW_ISSUE["properties"].items()
    assert "It used list_issues to read from forge." in words(world.browser().get(f"/tasks/{task.id}"))


def test_the_pages_list_the_actions_keep_them_and_grant_them(world, forge):
    more = {f"extra_{number}": {"path": "/extra", "description": "<b>Text</b>"} for number in range(600)}
    world.destination(exact(forge.config(**more)), name="forge")
    browser, destination = world.browser(), stored.named("forge")
    before = stored.decrypt_config(stored.current_version(destination).encrypted_config)["actions"]
    page = browser.get(reverse("destination", args=["forge"])).text
    assert ("&lt;b&gt;Text" in page, "Open an issue." in page, "looks for its marker" in page) == (True, True, True)
    assert (page.count("Change or remove<"), "1 to 30 of 604" in page) == (30, True)
    found = words(browser.get(reverse("destination", args=["forge"]), {"find": "Extra 599"}))
    assert (found.count("Change or remove"), "extra_599" in found, "It has 604 actions" in found) == (1, True, True)
    assert browser.post(reverse("destination", args=["forge"]), {"name": "Forge"}).status_code == 302
    change = reverse("change-destination", args=["forge"])
    assert browser.post(change, as_shown(browser.get(change).text) | {"timeout_seconds": "9"}).status_code == 302
    after = stored.decrypt_config(stored.current_version(destination).encrypted_config)
    assert (after["actions"], after["timeout_seconds"]) == (before, 9)
    assert fresh(destination).titles == {"create_issue": "New issue in {recipient}"}

    accounts.ensure("bot", "agent")
    typed = {"holder": "bot", f"allow_{destination.id}_comment": "r", f"allow_{destination.id}_list_issues": "*"}
    form = as_shown(browser.get(reverse("issue")).text)
    issued = words(browser.post(reverse("issue"), form | typed, follow=True))
    assert "to use “comment” for r through Forge; to use “list issues” through Forge" in issued
