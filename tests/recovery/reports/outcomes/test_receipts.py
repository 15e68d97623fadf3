import json

from ledger.models import Account
from recovery.agent.escalation.models import Rule
from recovery.reports.outcomes.sharing import SharedReceipt
from tests.reporting import CHECKS, INVOICES, doubt, hand_back, read, rescued_task, write
from tests.servers.model import call as tool
from tests.servers.model import calls, error
from tests.servers.shop import lost_answer, terms
from tests.world import call, question


def receipt(world, task, role="owner", part=""):
    return call(world.api(role), "GET", f"/tasks/{task.id}/receipt{part}").json()


def test_a_receipt_tells_the_whole_story_and_its_shared_version_none_of_the_customers(world, shop, model):
    world.destination(shop.config(amount_field="amount", currency_field="currency"), name="planted-shop")
    world.model(model.config(model="planted"), name="planted-model")
    world.price("model", "planted-model", input="1", output="1")
    shop.plan(lost_answer())
    sent = tool("planted-shop__send", to="planted@acme.example", amount="7319.55", currency="CHF", text="planted")
    model.plan(
        calls(write("planted draft", name="planted.md"), doubt("planted doubt")),
        calls(write("planted total", name="planted.md"), hand_back("planted cause", "planted fix", "planted proof")),
        calls(sent),
    )
    request = rescued_task(
        rescuer={"model": "planted-model"},
        model="planted-model",
        key="planted-key",
        goal="planted goal",
        grant=terms("planted-shop", max_amount={"CHF": "7319.55"}),
        sources=[{"name": "planted.csv", "text": "planted"}],
        recipients=["planted@acme.example"],
        checks=[{"kind": "contains", "artifact": "planted.md", "text": "planted total"}],
    )
    request["escalation"]["task_class"] = "planted-class"
    task = world.start(request)
    assert receipt(world, task)["result"] == "unresolved"
    world.decide(task, "confirm", note="planted note")

    whole = receipt(world, task)
    assert (whole["result"], whole["verified"], whole["rescuer_credited"]) == ("recovered", True, True)
    assert [each["fault"] for each in whole["faults"]] == ["ambiguity", "no_answer"]
    assert [each["kind"] for each in whole["repairs"]] == ["rescue", "decision"]
    assert not whole["first_checkpoint"]["verified"]["checks"][0]["passed"]
    assert whole["diff"].endswith("-planted draft\n+planted total")
    assert [(each["basis"], each["attempts"]) for each in whole["actions"]] == [("person", 1)]
    assert whole["cost_by_kind"]["rescue"] == {"amounts": {"USD": "0.00011"}, "unknown": {}}
    assert whole["time_spent"] == {"seconds": None, "decisions": 1, "not_measured": 1, "assumed": None}

    page = f"/tasks/{task.id}/receipt"
    for body in "planted draft", "planted cause":
        assert body in world.browser().get(page).text
        assert body not in world.browser("accountant").get(page).text + json.dumps(receipt(world, task, "accountant"))
    assert receipt(world, task, "agent")["status"] == 404

    shared = receipt(world, task, part="/shared")
    assert world.browser().get(f"{page}/shared").json() == shared
    assert (shared["result"], shared["checks"], shared["cost"]) == ("recovered", [True], whole["cost"])
    for private in "planted", "7319", "CHF", str(task.id), whole["began_at"][:10]:
        assert private in json.dumps(whole)
        assert private not in json.dumps(shared)


def test_no_field_of_the_shared_version_can_hold_text():
    def open_ended(schema, path):
        if isinstance(schema, dict):
            if (schema.get("type") == "string" and "enum" not in schema) or schema.get("additionalProperties") is True:
                yield path
            for name, part in schema.items():
                yield from open_ended(part, f"{path}/{name}")
        elif isinstance(schema, list):
            for part in schema:
                yield from open_ended(part, path)

    our_own_costs = "/$defs/Spend/properties/amounts/additionalProperties"
    assert list(open_ended(SharedReceipt.model_json_schema(), "")) == [our_own_costs]


def test_a_lost_answer_that_a_lookup_settles_has_a_receipt_with_its_checkpoint(world, shop):
    world.destination(shop.config(lookup=True))
    shop.plan(lost_answer())
    found, quiet = receipt(world, world.run()), receipt(world, world.run())
    assert (found["result"], [each["kind"] for each in found["repairs"]]) == ("recovered", ["lookup"])
    assert [each["state"] for each in found["first_checkpoint"]["uncertain"]] == ["unknown"]
    assert (quiet["result"], quiet["faults"], quiet["repairs"]) == (None, [], [])


def test_a_rescuer_whose_work_the_routine_model_had_to_do_again_gets_no_credit(desk, model, rescuer):
    checks = [{"kind": "exists", "artifact": "report.md"}, CHECKS[0]]
    model.plan(calls(doubt()), calls(write()))
    rescuer.plan(calls(write("No idea"), hand_back()))
    found = receipt(desk, desk.start(rescued_task(checks=checks)))
    assert (found["result"], found["rescuer_credited"]) == ("recovered", False)


def test_a_rescuer_that_never_replied_has_fixed_nothing_whatever_came_right_meanwhile(desk, model, rescuer):
    def restore_the_source(request):
        desk.upload(desk.latest_task(), INVOICES)
        return error(401)

    def replace_the_source(request):
        desk.upload(desk.latest_task(), "changed")
        return error(401)

    model.plan(calls(read()), calls(write()), replace_the_source)
    rescuer.plan(restore_the_source)
    found = receipt(desk, desk.start(rescued_task(checks=CHECKS[:1])))
    assert (found["result"], found["rescues"][0]["contribution"]) == ("recovered", "none")


def test_an_agent_is_not_told_what_its_owners_hour_is_worth_and_its_own_model_is_not_taken_for_free(world, shop):
    world.destination(shop.config(lookup=True))
    world.price("founder", per_hour="60")
    agent = world.api("agent")
    task = world.run(grant=terms(), by=Account.objects.get(name="agent"))
    world.browser().post(f"/questions/{question(task).id}/decision", {"decision": "authorize", "seconds": "60"})
    world.work()
    assert receipt(world, task)["time_spent"]["assumed"]["amount"] == "1.00"
    assert call(agent, "GET", f"/tasks/{task.id}/receipt").json()["time_spent"]["assumed"] is None
    page = world.browser().get("/outcomes?from=2020-01-01&to=2199-01-01").text
    assert "Outside agents planned 1 of them. What their own models cost is unknown" in page


def test_a_receipt_suggests_the_rule_that_would_have_served_it_better(desk, model, rescuer):
    model.plan(calls(doubt()))
    rescuer.plan(error(401))
    alone = receipt(desk, desk.start(rescued_task(checks=[])))
    rule = {"task_class": "report", "fault": "ambiguity", "escalate": False}
    assert (alone["status"], alone["rescuer_credited"], alone["suggestions"]) == ("completed", False, [rule])
    assert alone["result"] == "unchecked"

    Rule.objects.create(**rule, version=1, promoted=True, by=desk.owner, at=desk.now())
    model.plan(calls(doubt()))
    assert receipt(desk, desk.start(rescued_task()))["suggestions"] == [rule | {"escalate": True}]
