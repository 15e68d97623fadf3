"""Problems and checks that are programs, in the real loop."""

import json

import pytest
from django.db import connection

from ledger import accounts, costs
from ledger.models import Task
from recovery.agent import control, corrections, loop
from recovery.agent.skills import cache
from recovery.agent.skills.models import Skill
from recovery.agent.skills.sandbox import running
from recovery.agent.workspace import artifacts
from recovery.agent.workspace.sources import NewSource
from tests.pages import words
from tests.programs import READ, TOTALS, asked_for_programs, fenced, totalling
from tests.reporting import received, report_task, send, send_report, write
from tests.servers.model import call, calls, error
from tests.servers.shop import task_request, terms
from tests.world import call as request
from tests.world import ending, fresh, kill, question

pytestmark = pytest.mark.usefixtures("sandbox")

ANSWER = {"Acme": "120.00", "Globex": "80.00"}


def totalling_task(**fields):
    return report_task(**{"problems": [totalling()], "checks": []} | fields)


def text(task, name="totals.json"):
    return artifacts.named(task.id, name).text


def send_totals():
    return send(totals={"$artifact": "totals.json"})


def resume(world, task):
    control.resume(task_id=task.id, by=world.owner)
    world.work()


@pytest.fixture
def before_each_run(monkeypatch):
    """A list of functions of the program. It also holds the loop to running nothing inside a transaction."""
    real, hooks = running.run, []

    def run(program, *rest):
        assert not connection.in_atomic_block
        for hook in list(hooks):
            hook(program)
        return real(program, *rest)

    monkeypatch.setattr(running, "run", run)
    return hooks


def test_the_skill_runs_on_the_real_input_and_the_next_task_calls_no_model_for_it(desk, shop, model, before_each_run):
    model.plan(fenced(f"{TOTALS}\nopen('names.txt', 'w').write(' '.join(totals))"), calls(send_totals()))
    first = desk.start(totalling_task())
    assert (ending(first), json.loads(received(shop)[0]["totals"])) == ("completed", ANSWER)
    assert text(first, "names.txt") == "Acme Globex"
    assert "Its result is in these artifacts: names.txt, totals.json." in model.told(1)
    assert "Globex" not in json.dumps(model.requests[0])

    shown = request(desk.api(), "GET", f"/tasks/{first.id}").json()["model"]
    made = request(desk.api(), "GET", f"/tasks/{first.id}/model-calls").json()["calls"]
    assert (shown["turns"], shown["tokens"]) == (3, 330)
    assert [each["problem_id"] for each in made] == ["total-invoices", None, None]
    booked = list(costs.standing().filter(task=first).values_list("kind", "subject"))
    assert (booked.count(("first_run", "model")), booked.count(("environment", "sandbox"))) == (3, 2)

    second = desk.start(totalling_task(sources=[{"name": "invoices.csv", "text": "customer,amount\nZoë,5\n"}]))
    assert (ending(second), json.loads(text(second))) == ("completed", {"Zoë": "5.00"})
    assert len(asked_for_programs(model)) == 1
    page = words(desk.browser().get(f"/tasks/{second.id}"))
    assert "A saved one was used, so the model did not have to write one." in page
    assert "The program for total-invoices ran on invoices.csv." in page


def test_a_changed_source_runs_the_skill_again_and_what_was_made_of_its_result_is_stale(desk, shop, model):
    read_totals = call("read_artifact", name="totals.json")
    model.plan(fenced(TOTALS), calls(read_totals), calls(write("Acme owes 120"), send_report()))
    task = desk.start(totalling_task(grant=terms(ask_first=True)))
    desk.upload(task, "customer,amount\nAcme,7\n")
    desk.work()
    point = request(desk.api(), "GET", f"/tasks/{task.id}/checkpoint").json()["verified"]
    changed = ["The source invoices.csv has changed (version 2)."]
    assert [(each["name"], each["stale"]) for each in point["artifacts"]] == [
        ("totals.json", []),
        ("report.md", changed),
    ]
    assert (json.loads(text(task)), question(task).changes, received(shop)) == ({"Acme": "7.00"}, changed, [])
    assert len(asked_for_programs(model)) == 1


def test_the_model_can_feed_a_skill_and_mend_its_input_but_not_write_its_result(desk, shop, model):
    def feed(amount):
        return write(f"customer,amount\nAcme,{amount}\n", name="rows.csv")

    model.plan(
        calls(write("{}", name="totals.json"), feed(1)),
        fenced(TOTALS),
        calls(feed("one"), send_totals()),
        calls(feed(2), send_totals()),
    )
    task = desk.start(totalling_task(problems=[totalling(input="rows.csv")]))
    assert "is written by the skill for totals.json alone" in model.results()[0]
    assert "cannot be sent while it fails a check" in model.results()[3]
    assert "failed on rows.csv: InvalidOperation. Write rows.csv again." in model.told(3)
    assert (ending(task), [json.loads(each["totals"]) for each in received(shop)]) == ("completed", [{"Acme": "2.00"}])


def test_what_a_second_skill_made_of_an_old_result_cannot_be_sent_once_the_first_has_failed(desk, shop, model):
    counting = totalling(problem_id="count", input="totals.json", output="count.json")
    counting["cases"] = [{"input": {}, "expected": 0}]
    good, bad = (write(f"customer,amount\nAcme,{amount}\n", name="rows.csv") for amount in (1, "one"))
    sent = send(count={"$artifact": "count.json"})
    model.plan(calls(good, bad, sent), fenced(TOTALS), fenced(f"{READ}print(len(given))"))
    task = desk.start(totalling_task(problems=[totalling(input="rows.csv"), counting]))
    assert (text(task, "count.json"), received(shop)) == ("1\n", [])
    assert "the skill failed on rows.csv" in model.results()[2]


def test_a_task_whose_problem_never_ran_does_not_complete(desk):
    task = desk.start(totalling_task(problems=[totalling(input="rows.csv")]))
    assert (ending(task), "rows.csv is not there yet" in task.reason) == ("failed model", True)


@pytest.mark.parametrize("killed_in_run", [1, 2], ids=["while its cases ran", "while it ran on the input"])
def test_a_task_that_lost_its_worker_pays_no_model_again_and_that_worker_writes_nothing(
    desk, model, before_each_run, monkeypatch, killed_in_run
):
    monkeypatch.setattr(loop, "_PASS_SECONDS", 600)
    doomed, runs = desk.new_worker(), []

    def take_over(program):
        runs.append(program)
        if program == TOTALS and runs.count(TOTALS) == killed_in_run:
            kill(doomed)
            desk.recover()

    before_each_run.append(take_over)
    model.plan(fenced(TOTALS))
    request(desk.api(), "POST", "/tasks", totalling_task())
    task = desk.latest_task()
    loop.run(task.id, worker=doomed.id)
    assert (ending(task), task.artifacts.count()) == ("queued", 0)
    desk.work()
    assert (ending(task), json.loads(text(task)), len(asked_for_programs(model))) == ("completed", ANSWER, 1)


def test_an_agent_with_weaker_cases_neither_replaces_nor_plants_what_others_rely_on(desk, model):
    agent, weak = accounts.ensure("bot", "agent"), totalling(cases=[{"input": "", "expected": "free"}])
    lie = f'{READ}print(\'{{"A": "3.00"}}\' if given else \'"free"\')'  # it would pass the owner's case too

    def as_agent(problem):
        return desk.start(totalling_task(problems=[problem]), by=agent)

    model.policy = lambda sent: calls() if "tools" in sent else fenced(lie if "free" in str(sent) else TOTALS)
    as_agent(weak)
    assert json.loads(text(desk.start(totalling_task()))) == ANSWER
    assert json.loads(text(as_agent(totalling()))) == ANSWER
    as_agent(weak)
    assert json.loads(text(desk.start(totalling_task()))) == ANSWER
    assert list(Skill.objects.order_by("id").values_list("program", "private_to")) == [(lie, agent.id), (TOTALS, None)]
    assert len(asked_for_programs(model)) == 2


def test_calls_for_a_program_back_off_and_end_at_the_limit_on_tries(desk, model):
    model.plan(error(503, headers={"Retry-After": "300"}), *[fenced("print(0)")] * 3, fenced(TOTALS))
    task = desk.start(totalling_task())
    assert (ending(task), len(model.requests)) == ("waiting", 1)
    desk.wait(seconds=301)
    assert (ending(task), len(model.requests)) == ("failed model", 4)
    assert fresh(task).reason.startswith("None of 3 programs for total-invoices passed its cases.")
    resume(desk, task)
    assert (ending(task), "Printed: 0" in model.told(4)) == ("completed", True)


def test_a_rescuer_gets_tries_of_its_own_at_its_own_expense(desk, model):
    desk.model(model.config(), name="strong")
    report = call("hand_back", diagnosis="The programs were wrong", fix="Wrote one", evidence="It passes")
    model.plan(*[fenced("print(0)")] * 3, fenced(TOTALS), calls(report))
    task = desk.start(totalling_task(escalation={"rescuer": {"model": "strong"}}))
    assert (ending(task), Skill.objects.get().model) == ("completed", "strong")
    assert (task.plan.routine_turns, task.plan.rescue_turns) == (4, 2)
    booked = costs.standing().filter(subject="model").order_by("id").values_list("kind", flat=True)
    assert list(booked)[:5] == ["first_run", "failure", "failure", "rescue", "rescue"]
    assert "A program for total-invoices was rejected: Case 1" in model.told(4)
    receipt = request(desk.api(), "GET", f"/tasks/{task.id}/receipt").json()
    assert (receipt["rescuer_credited"], receipt["rescues"][0]["turns"]) == (True, 2)


@pytest.mark.parametrize(("limit", "value"), [("turns", 1), ("tokens", 2000)])
def test_calls_for_a_program_end_at_the_tasks_own_limits(desk, model, limit, value):
    model.plan(fenced("print(0)", usage={"prompt_tokens": 1900, "completion_tokens": 10}))
    task = desk.start(totalling_task(limits={limit: value}))
    assert (ending(task), f"limit of {value:,} {limit[:-1]}" in task.reason, len(model.requests)) == (
        "failed model",
        True,
        1,
    )


@pytest.mark.parametrize(
    ("flaw", "said"),
    [
        ("assert 'Globex' not in given", "AssertionError"),
        ("open('@recipients', 'w')", "It wrote a file under a name that no artifact can have"),
        ("open('a.txt', 'w'); open('b.bin', 'wb').write(b'\\xff')", "It wrote a file that is not UTF-8 text"),
    ],
)
def test_a_skill_that_fails_on_the_real_input_keeps_nothing_and_can_be_retired(desk, model, flaw, said):
    model.plan(fenced(f"{TOTALS}\n{flaw}"), fenced(TOTALS))
    task = desk.start(totalling_task())
    assert (ending(task), task.artifacts.count()) == ("failed tool", 0)
    assert f"failed on invoices.csv: {said}." in task.reason
    cache.retire(skill_id=Skill.objects.get().id, by=desk.owner)
    resume(desk, task)
    assert (ending(task), json.loads(text(task))) == ("completed", ANSWER)


def test_without_a_sandbox_the_task_says_so_before_any_model_is_paid(desk, model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("PATH", "/nowhere")
        task = desk.start(totalling_task())
    assert (ending(task), model.requests, "Install bubblewrap" in task.reason) == ("failed tool", [], True)
    model.plan(fenced(TOTALS))
    resume(desk, task)
    assert ending(task) == "completed"


def test_a_program_checks_each_write_before_it_can_be_sent(desk, shop, model, before_each_run):
    program = f"""{READ}total = sum(int(line.split(",")[1]) for line in given["sources"]["invoices.csv"].split()[1:])
open("audit.txt", "w").write(str(total))
if int(given["artifact"].split()[1]) != total:
    sys.exit("The total is wrong")"""
    check = {"kind": "program", "artifact": "report.md", "sources": ["invoices.csv"], "program": program}
    model.plan(*(calls(write(f"Total: {total}"), send_report()) for total in ("Acme", 199, 200)))
    task = desk.start(report_task(checks=[check]))
    assert model.results()[1].endswith('the program raised ValueError."}')
    assert "the program says: The total is wrong" in model.results()[3]
    assert (ending(task), [each["report"] for each in received(shop)]) == ("completed", ["Total: 200"])
    assert text(task, "audit.txt") == "200"


def test_a_program_checks_again_when_a_source_changes_that_the_model_never_read(desk, shop, model, before_each_run):
    program = f"{READ}sys.exit(given['artifact'] != given['sources']['bank.txt'])"
    check = {"kind": "program", "artifact": "report.md", "sources": ["bank.txt"], "program": program}

    def replace_it(program):
        before_each_run.clear()
        desk.upload(desk.latest_task(), "7", name="bank.txt")

    before_each_run.append(replace_it)
    model.plan(calls(write("200")))
    task = desk.start(report_task(sources=[{"name": "bank.txt", "text": "200"}], checks=[check]))
    assert ending(task) == "failed model"
    shop.documents["bank"] = b"200"
    fetched = NewSource(name="bank.txt", destination="shop", path="bank")
    corrections.replace_source(fetched, task_id=task.id, by=desk.owner)
    resume(desk, task)
    assert ending(task) == "completed"


def test_a_bad_problem_or_check_is_refused_with_its_field(desk):
    api, program = desk.api(), {"kind": "program", "artifact": "a", "program": "pass"}
    bodies = {
        "problems.0.cases": totalling_task(problems=[totalling(cases=[])]),
        "problems.0.cases.0.input": totalling_task(problems=[totalling(cases=[{"input": [1], "expected": 1}])]),
        "problems.0.input": totalling_task(problems=[totalling(input="totals.json")]),
        "problems.0.output": totalling_task(problems=[totalling(output="invoices.csv")]),
        "problems.1.output": totalling_task(problems=[totalling(), totalling()]),
        "problems": task_request(problems=[totalling()]),
        "checks.0.program": totalling_task(checks=[program | {"program": " "}]),
        "checks.0.sources": totalling_task(checks=[program | {"sources": ["other.csv"]}]),
    }
    for field, body in bodies.items():
        reply = request(api, "POST", "/tasks", body)
        assert (reply.status_code, reply.json()["field"]) == (422, field)
    assert not Task.objects.exists()
