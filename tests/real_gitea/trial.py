"""`make real-gitea`: a real `capyweb up` opens issues in a real Gitea, and its workers are killed in mid-send.

Every issue has the same title. Its body names its week, which no lookup goes by, and so shows whose issue it is.
"""

import uuid

import pytest

from capyweb.drill import injecting, throwaway
from tests import running
from tests.real_gitea.proxy import Proxy
from tests.servers.instance import wait_for
from tests.servers.shop import task_request, terms

TITLE = "Weekly backup failed"
MATCH = {"match": {"title": "{arguments.title}"}}
MARKER = {"marker": {"field": "body", "text": "<!-- capyweb:{operation_id} -->"}}
# For each way to look an issue up: the end of the query string, more for the lookup, and more for the destination.
WAYS = {
    "match in the list": ("", MATCH, {}),
    "match in a search": ("&q={arguments.title}", MATCH, {}),
    "marker in a search": ("&q={operation_id}", {}, MARKER),
}


@pytest.fixture(params=WAYS)
def tracker(request, gitea, instance):
    with Proxy(gitea.url) as proxy:
        yield Tracker(gitea, proxy, instance, request.param)


class Tracker:
    """A new repository, in which a person has opened last week's issue, and a destination for it."""

    def __init__(self, gitea, proxy, instance, way):
        self.gitea, self.proxy, self.instance, self.way = gitea, proxy, instance, way
        self.path, self.name = gitea.new_repository(), f"gitea-{uuid.uuid4().hex[:8]}"
        gitea.call("POST", self.path, {"title": TITLE, "body": "Week 0."})
        wait_for(lambda: gitea.call("GET", self.path, q=TITLE))  # as last week's would be, it is in the search index
        url, (query, lookup, more) = f"{proxy.url}/api/v1{self.path}", WAYS[way]
        config = more | {
            "url": url,
            "secret_headers": {"Authorization": f"token {gitea.token}"},
            "timeout_seconds": 10,
            "resource_field": "title",
            "reference_field": "number",
            # A page is the whole list unless its Link header names a next one.
            "lookup": {"url": f"{url}?state=all&type=issues&limit=50{query}", "complete": {}, "settle_seconds": 10},
        }
        config["lookup"] |= lookup
        made = instance.call("POST", "/destinations", {"name": self.name, "kind": "http", "config": config})
        assert made.status_code == 201, made.text

    def submit(self, week):
        arguments, grant = {"title": TITLE, "body": f"Week {week}."}, terms(self.name, resources=[TITLE])
        made = self.instance.call("POST", "/tasks", task_request(arguments, destination=self.name, grant=grant))
        assert made.status_code == 201, made.text
        return made.json()["id"]

    def submit_and_hold(self, week, *, after_effect):
        """Returns the task's id, and the process that is waiting for Gitea's answer."""
        hold = self.proxy.hold(after_effect=after_effect)
        return self.submit(week), running.sender(self.instance, hold)

    def confirmed(self, task_id):
        return running.until(self.instance, task_id, "completed", state="confirmed", outcome="applied")

    def numbers(self, week):
        issues = self.gitea.issues(self.path)
        return [str(each["number"]) for each in issues if each["body"].startswith(f"Week {week}.")]

    def assert_is_the_only_issue(self, week, operation):
        assert self.numbers(week) == [operation["reference"]]
        assert (operation["basis"], operation["possible_duplicate"]) == ("destination", False)


def endings(operation):
    return [attempt["ending"] for attempt in operation["attempts"]]


def test_each_weeks_issue_exists_once_and_is_confirmed_with_no_decision(tracker):
    kills = [None, "before", "after", "after", "before", None]
    expected = {None: ["applied"], "before": ["interrupted", "applied"], "after": ["interrupted"]}
    for week, kill in enumerate(kills, 1):
        if kill:
            task_id, worker = tracker.submit_and_hold(week, after_effect=kill == "after")
            injecting.kill(worker)
        else:
            task_id = tracker.submit(week)
        operation = tracker.confirmed(task_id)
        tracker.assert_is_the_only_issue(week, operation)
        assert endings(operation) == expected[kill]
    assert (len(tracker.gitea.issues(tracker.path)), tracker.proxy.posts) == (1 + 6, 6 + 2)
    assert questions_ever_asked(tracker) == 0


def test_of_two_killed_at_once_the_one_that_was_lost_does_not_take_the_others_issue(tracker):
    """Only a marker can say whose the one new issue is. With a match, a person is asked about both."""
    lost, first = tracker.submit_and_hold(1, after_effect=False)
    made, second = tracker.submit_and_hold(2, after_effect=True)
    for worker in first, second:
        injecting.kill(worker)
    if tracker.way.startswith("marker"):
        for week, task_id in (1, lost), (2, made):
            tracker.assert_is_the_only_issue(week, tracker.confirmed(task_id))
        assert questions_ever_asked(tracker) == 0
        return

    asking = [running.until(tracker.instance, each, "waiting", waiting_for="decision") for each in (lost, made)]
    assert [each["state"] for each in asking] == ["unknown", "unknown"]
    assert (tracker.numbers(1), tracker.numbers(2)) == ([], ["2"])
    running.decide(tracker.instance, asking[1], "confirm")
    running.decide(tracker.instance, asking[0], "refute")
    tracker.assert_is_the_only_issue(1, tracker.confirmed(lost))
    assert (tracker.confirmed(made)["basis"], tracker.numbers(2)) == ("person", ["2"])


def questions_ever_asked(tracker):
    """The API shows only open questions, and one that was withdrawn would have troubled a person too."""
    query = """SELECT count(*) FROM recovery_question q JOIN ledger_operation o ON o.id = q.operation_id
               JOIN ledger_destination d ON d.id = o.destination_id WHERE d.name = %s"""
    with throwaway.connect(tracker.instance) as database:
        return database.execute(query, [tracker.name]).fetchone()[0]
