"""`make real-gitea`: an owner connects Gitea from its own Swagger document, using only the pages.

An agent then works there over MCP, and the sender is killed after each of its writes has had its effect.
"""

import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import httpx2
from mcp import Client
from mcp.client.streamable_http import streamable_http_client
from playwright.sync_api import expect

from capyweb.drill import injecting, throwaway
from capyweb.drill.instance import plain_client
from tests.browser import PASSWORD, PHONE, assert_usable, opened
from tests.real_gitea.proxy import Proxy
from tests.real_gitea.server import OWNER
from tests.servers.instance import wait_for

ISSUES = "/repos/{owner}/{repo}/issues"
expect.set_options(timeout=60_000)


def test_an_agent_opens_an_issue_comments_and_reads_and_each_kill_leaves_one_effect(gitea, instance):
    path = gitea.new_repository()
    place = {"owner": OWNER, "repo": path.split("/")[3]}
    gitea.call("POST", path, {"title": "Backup failed", "body": "Last week's."})
    with Proxy(gitea.url) as proxy:
        with opened(instance.url, width=PHONE) as page:
            sign_up(page, instance)
            connect(page, gitea, proxy)
            sample = "".join(f"{name} = {value}\n" for name, value in place.items())
            try_and_save_lookup(page, "issue create issue", f"{sample}title = Any")
            try_and_save_lookup(page, "issue create comment", f"{sample}index = 1\nbody = Any")
            agent = Agent(instance, allow_an_agent(page, "{owner}/{repo}".format(**place)))
        assert proxy.posts == 0

        fields = agent.tools()["Gitea__issue_create_issue"]
        assert {"owner", "repo", "title"} <= set(fields["required"])
        assert fields["properties"]["labels"]["items"]["type"] == "integer"

        issue, comment = (
            place | {"title": "Backup failed", "body": "This week's."},
            place | {"index": 2, "body": "Done."},
        )
        for tool, arguments in ("issue_create_issue", issue), ("issue_create_comment", comment):
            arguments["business_key"] = f"{tool}/this-week"
            call_and_kill(instance, proxy, agent, tool, arguments)
            wait_for(lambda: {state for state, _ in operations(instance)} == {"confirmed"})
            assert "not done again" in agent.call(tool, arguments).lower()

        assert "Done." in agent.call("issue_get_comments", place | {"index": 2})
        assert [each["body"].partition(" <!--")[0] for each in gitea.issues(path)] == ["This week's.", "Last week's."]
        assert [each["body"].partition(" <!--")[0] for each in gitea.call("GET", f"{path}/2/comments")] == ["Done."]
        assert (proxy.posts, operations(instance)) == (2, [("confirmed", 0)] * 2)
    doctor = instance.run("doctor")
    assert doctor.returncode == 0, doctor.stdout


def sign_up(page, instance):
    page.goto(instance.link())
    page.locator("[name=name]").fill("Maya")
    page.locator("[name=password]").fill(PASSWORD)
    page.get_by_role("button", name="Create my account").click()


def connect(page, gitea, proxy):
    with plain_client() as client:
        document = client.get(f"{gitea.url}/swagger.v1.json").raise_for_status().content
    page.goto("/settings/destinations")
    page.get_by_role("link", name="from its document").click()
    page.get_by_label("Its document").set_input_files({"name": "swagger.json", "mimeType": "", "buffer": document})
    page.get_by_role("button", name="Read the file").click()
    page.locator("[name=name]").fill("Gitea")
    page.locator("[name=url]").fill(f"{proxy.url}/api/v1")
    page.get_by_label("Key, for the header Authorization").fill(f"token {gitea.token}")
    print(f"Its document: {len(document):,} bytes, {len(json.loads(document)['paths'])} paths")
    tick(page, "create issue", f"POST {ISSUES}")
    tick(page, "add comment", f"POST {ISSUES}/{{index}}/comments")
    assert_usable(page)
    page.get_by_role("button", name="Save and test").click()
    expect(page.locator("main")).to_contain_text("Gitea is saved.")
    page.get_by_role("link", name="Add actions").click()
    tick(page, "list comments", f"GET {ISSUES}/{{index}}/comments")
    page.get_by_role("button", name="Add what is ticked").click()
    expect(page.locator("#actions")).to_contain_text("It has 3 actions.")
    assert_usable(page)


def tick(page, search, operation):
    page.get_by_label("Find an operation").fill(search)
    page.keyboard.press("Enter")
    expect(page.locator(f"[name=search][value='{search}']")).to_be_visible()
    page.locator(f"[value='{operation}']").check()


def try_and_save_lookup(page, action, sample):
    page.get_by_role("link", name=f"Try the suggested lookup for {action}").click()
    page.get_by_label("A sample of what is sent").fill(sample)
    page.get_by_role("button", name="Try this lookup").click()
    expect(page.locator("#tried")).to_contain_text("200 OK")
    assert_usable(page)
    page.get_by_role("button", name="Save", exact=True).click()
    expect(page.locator("main")).to_contain_text("is saved.")


def allow_an_agent(page, repository):
    """Returns its token."""
    page.goto("/settings/people/tokens/new")
    page.locator("[name=label]").fill("Laptop")
    page.locator("[name=name]").fill("bot")
    page.locator("main form button.primary").click()
    token = page.locator("#secret").inner_text()
    page.goto("/grants/new")
    page.locator("[name=holder]").select_option("bot")
    for action in "issue create issue", "issue create comment", "issue get comments":
        page.get_by_label(f"use “{action}”").fill(repository)
    page.locator("#form button.primary").click()
    expect(page.locator("main")).to_contain_text("The grant is issued.")
    return token


def call_and_kill(instance, proxy, agent, tool, arguments):
    """Kills whichever process is waiting for Gitea's answer. That may be the web server, and the call then breaks."""
    hold = proxy.hold(after_effect=True)
    with ThreadPoolExecutor() as pool:
        calling = pool.submit(agent.call, tool, arguments)
        assert hold.arrived.wait(60), calling.result()
        (sender,) = [
            each
            for each in (*instance.processes("web"), *instance.processes("agent"))
            if any(connection.laddr.port == hold.sender_port for connection in each.net_connections("tcp"))
        ]
        injecting.kill(sender)
    instance.wait_until_healthy()


def operations(instance):
    """The state of each, and how many questions were ever asked about it."""
    query = "SELECT state, (SELECT count(*) FROM recovery_question WHERE operation_id = o.id) FROM ledger_operation o"
    with throwaway.connect(instance) as database:
        return database.execute(query).fetchall()


class Agent:
    """The official MCP client."""

    def __init__(self, instance, token):
        self._url, self._headers = f"{instance.url}/mcp", {"Authorization": f"Bearer {token}"}

    def tools(self):
        return {each.name: each.input_schema for each in self._ask(lambda client: client.list_tools()).tools}

    def call(self, action, arguments):
        result = self._ask(lambda client: client.call_tool(f"Gitea__{action}", arguments))
        assert not result.is_error, result
        return result.content[0].text

    def _ask(self, request):
        async def ask():
            async with (
                httpx2.AsyncClient(headers=self._headers, trust_env=False, timeout=120) as http,
                Client(streamable_http_client(self._url, http_client=http)) as client,
            ):
                return await request(client)

        return asyncio.run(ask())
