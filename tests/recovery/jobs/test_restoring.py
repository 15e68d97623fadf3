"""What a restored instance does. The world stands for the restored database, and `original_sends` for the original."""

from datetime import timedelta

import pytest

from ledger import accounts, instance
from ledger.models import Event, Operation
from recovery.agent import control
from recovery.engine.questions import follow_up
from recovery.jobs import restoring
from recovery.reports.outcomes import harms
from tests.recovery.agent.outside.agents import Agent
from tests.reporting import model_task, send
from tests.servers.model import calls
from tests.servers.shop import lost_answer, lost_request, order, payment, terms
from tests.servers.smtp import SmtpServer
from tests.world import ending, fresh, operation, question, standing

DAY = 86400


def restore(world, **age):
    backed_up_at = world.now()
    world.skip(**age or {"minutes": 10})
    in_doubt = restoring.take_stock(backed_up_at=backed_up_at)
    world.worker = world.new_worker()
    world.work()
    return in_doubt


def resume(world, *, seconds=20):
    control.set_paused(paused=False, by=world.owner)
    world.wait(seconds=seconds)


def original_sends(shop, task, step=0):
    shop.apply(operation(task, step).id, key=str(operation(task, step).id))


def asked_of(world, task, step=0):
    return world.browser().get(f"/questions/{question(task, step).id}").text


def test_a_miss_proves_nothing_until_an_owner_has_resumed_and_the_originals_last_request_has_settled(world, shop):
    world.destination(shop.config(lookup=True))
    task = world.submit(order(n=1), order(n=2), order(n=3))
    original_sends(shop, task)
    assert restore(world, days=2) == 3
    assert [standing(task, step) for step in (0, 1)] == ["waiting confirmed applied", "waiting unknown destination"]

    resume(world, seconds=11)  # the timeout is 10 s, and the settle time 5 s
    assert shop.requests == []
    original_sends(shop, task, 1)
    world.wait(seconds=10)
    assert (ending(task), shop.counts, task.questions.count()) == ("completed", (1, 3), 0)
    assert not any(each.possible_duplicate for each in task.operations.all())


@pytest.mark.parametrize(("hours", "replayed"), [(1, True), (23, False)])
def test_the_keys_window_counts_from_the_backup(world, shop, hours, replayed):
    world.destination(shop.config(window=DAY))
    task = world.submit()
    original_sends(shop, task)
    restore(world, hours=hours)
    assert shop.requests == []
    resume(world, seconds=0)
    assert (shop.counts, question(task) is None) == ((int(replayed), 1), replayed)


def test_the_keys_window_counts_from_an_attempt_before_the_backup(world, shop):
    world.destination(shop.config(window=DAY))
    task = world.submit()
    world.begin(task).send().kill()
    world.skip(hours=20)
    restore(world, hours=3)
    resume(world, seconds=0)
    assert (question(task).reason, shop.counts, operation(task).possible_duplicate) == ("cannot_tell", (1, 1), False)
    assert "a backup that shows it being sent" in asked_of(world, task)


def test_a_backup_of_a_restored_instance_keeps_the_first_backups_window(world, shop):
    world.destination(shop.config(window=DAY))
    task = world.submit()
    for _ in range(3):
        restore(world, hours=8)
    resume(world, seconds=0)
    assert (question(task).reason, shop.requests, fresh(task.grant).operations_used) == ("restored", [], 1)


def test_a_person_is_asked_in_plain_words_and_their_retry_waits_for_the_resume(world, shop):
    world.destination(shop.config())
    task = world.submit()
    restore(world)
    browser = world.browser()
    asked = browser.get(f"/questions/{question(task).id}").text
    assert all(each in asked for each in ("restored from a backup made at", "What may have been sent", "What to check"))
    assert "Resume sending" not in asked
    assert "1 action of unfinished tasks may or may not" in browser.get("/sending/restored").text
    assert "resume sending</strong>" not in world.browser("accountant").get("/sending/restored").text

    world.decide(task, "refute")
    world.wait(minutes=6)
    assert standing(task) == "waiting unknown destination"
    resume(world)
    assert (ending(task), shop.counts) == ("completed", (1, 1))
    assert "That counts as try 1" in browser.get(f"/tasks/{task.id}").text
    assert "Nothing to check" in browser.get("/sending/restored").text


def test_a_decision_that_was_unused_at_the_backup_is_asked_for_again(world, shop):
    world.destination(shop.config())
    shop.plan(lost_request())
    task = world.run()
    world.decide(task, "refute")  # it waits for the first attempt's deadline
    restore(world)
    resume(world)
    assert (question(task).reason, len(shop.requests)) == ("cannot_tell", 1)


def test_a_replay_still_needs_the_permission_that_the_grant_asks_for(world, shop):
    world.destination(shop.config(window=DAY))
    task = world.run(grant=terms(ask_first=True))
    restore(world)
    resume(world, seconds=0)
    assert (standing(task), question(task).reason, shop.requests) == ("waiting unknown decision", "ask_first", [])


def test_a_retry_that_would_issue_a_requested_grant_says_so_and_shows_every_step(world, shop):
    world.destination(shop.config(money=True))
    wanted = terms(max_amount={"USD": "10000"})
    task = world.submit(payment("1.00"), payment("9000.00"), grant=wanted, by=accounts.ensure("bot", "agent"))
    restore(world)
    asked = asked_of(world, task)
    assert all(each in asked for each in ("also issues it, for the whole task", "9,001.00 USD"))
    assert "this operation only" not in asked


@pytest.mark.parametrize("limit", [{"max_operations": 1, "max_amount": {"USD": "999"}}, {"max_amount": {"USD": "150"}}])
def test_what_a_restore_reserves_opens_no_way_past_a_limit(world, shop, limit):
    world.destination(shop.config(window=DAY, money=True))
    task = world.run(payment(n=1), payment(n=2), grant=terms(**limit))
    restore(world)
    resume(world, seconds=0)
    assert (question(task, 1).kind, shop.counts) == ("authority", (1, 1))
    assert fresh(task.grant).amounts_used == {"USD": "200.00"}
    assert harms.of_task(task).unauthorized.model_dump() == {"found": 0, "unknown": 1, "population": 2}
    world.decide(task, "authorize", step=1)
    assert (ending(task), shop.counts) == ("completed", (2, 2))


def test_the_resume_reaches_a_later_step_at_once(world, shop):
    world.destination(shop.config(lookup=True, money=True))
    task = world.submit(payment(n=1), payment(n=2), grant=terms(max_amount={"USD": "150"}))
    restore(world)
    world.wait(minutes=30)  # by when lookups are minutes apart
    resume(world)
    assert (operation(task).state, question(task, 1).kind, shop.counts) == ("confirmed", "authority", (1, 1))


def test_a_denied_task_asks_nothing_until_it_is_reopened_and_is_then_in_doubt_throughout(world, shop):
    world.destination(shop.config())
    task = world.run(order(n=1), order(n=2), standing_grant=world.standing_grant(ask_first=True))
    world.decide(task, "deny")
    assert restore(world) == 0
    resume(world, seconds=0)
    assert (standing(task), question(task)) == ("stopped not_started", None)
    follow_up.reopen(operation_id=operation(task).id, by=world.owner)
    world.decide(task, "confirm")
    assert (question(task, 1).reason, shop.requests) == ("restored", [])


def test_a_step_that_a_stopped_task_left_is_in_doubt_for_the_task_that_takes_it_up(world, shop):
    world.destination(shop.config())
    control.stop(task_id=world.submit(keys=["november"]).id, by=world.owner)
    restore(world)
    resume(world, seconds=0)
    assert (question(world.run(keys=["november"])).reason, shop.requests) == ("restored", [])


def test_a_step_does_not_wait_for_a_later_one_that_waits_for_it(world, shop):
    world.destination(shop.config(window=DAY))
    task = world.submit(order(n=1), order(n=2))
    world.begin(task).kill()
    world.skip(days=2)
    restore(world)
    world.decide(task, "refute")
    resume(world)
    assert (ending(task), shop.counts) == ("completed", (2, 2))


def test_what_waited_behind_an_unknown_outcome_still_waits(world, shop):
    world.destination(shop.config(window=DAY))
    grant = world.standing_grant()
    first = world.submit(standing_grant=grant)
    world.begin(first).send().kill()
    world.skip(days=2)
    reworded = world.run(order(text="Dear Ana"), standing_grant=grant)
    restore(world)
    resume(world, seconds=0)
    assert (operation(reworded).blocked_by_id, shop.counts) == (operation(first).id, (1, 1))


def test_a_message_that_some_recipients_got_is_still_asked_about_as_that(world):
    with SmtpServer() as mail:
        mail.faults["bob@acme.example"] = "550 no such user"
        world.destination(mail.config(), kind="email")
        task = world.run({"to": ["ana@acme.example", "bob@acme.example"], "subject": "Report", "body": "Hello"})
    restore(world)
    asked = asked_of(world, task)
    assert all(each in asked for each in ("only a part of it", "That is enough", "Send it all again", "a backup made"))


def test_a_saved_answer_stands(world, shop):
    world.destination(shop.config())
    task = world.submit()
    sender = world.begin(task).send().record()
    sender.kill()
    assert (restore(world), standing(task)) == (0, "completed recorded applied")


@pytest.mark.parametrize(
    ("destination", "choice", "requests"),
    [({"window": DAY}, "approve", 1), ({"window": DAY}, "refute", 1), ({"lookup": True}, "confirm", 0)],
)
def test_a_models_later_call_stays_unknown_since_no_key_would_find_it_reworded(
    world, shop, model, destination, choice, requests
):
    world.destination(shop.config(**destination))
    world.model(model.config())
    model.plan(calls(send(text="Hello")))
    task = world.enter(model_task(checks=[{"kind": "applied", "destination": "shop"}]))
    shop.apply("another operation", b'{"text": "Hi"}')
    restore(world)
    resume(world)
    assert (operation(task).state, question(task).reason, shop.requests) == ("unknown", "may_be_reworded", [])
    asked = asked_of(world, task)
    assert all(each in asked for each in ("this or anything like it", "in these or other words", "may get it twice"))
    assert "No harm" not in asked
    world.decide(task, choice)
    assert (ending(task), len(shop.requests)) == ("completed", requests)
    assert operation(task).possible_duplicate == (choice == "approve")


def test_what_is_submitted_before_the_resume_is_in_doubt_and_what_comes_after_is_not(world, shop):
    world.destination(shop.config())
    agent = Agent(world)
    restore(world)
    early = world.run()
    assert agent.propose()["state"] == "unknown"
    resume(world, seconds=0)
    assert (question(early).reason, question(agent.task).reason, shop.requests) == ("restored", "restored", [])
    assert (ending(world.run()), shop.counts) == ("completed", (1, 1))


def test_an_email_that_is_started_again_on_a_page_is_not_to_be_looked_for_by_its_new_id(world):
    with SmtpServer() as mail:
        world.destination(mail.config(), kind="email")
    restore(world)
    form = {"key": "page/1", "destination": "shop", "to": "ana@acme.example", "subject": "Report", "body": "Hello"}
    world.browser().post("/tasks/new-email", form)
    world.work()
    assert "Finding nothing under that id proves nothing" in asked_of(world, world.latest_task())
    assert "of a model" not in world.browser().get("/sending/restored").text


def test_an_agents_report_on_a_lease_from_the_original_can_confirm_but_never_clear(world):
    world.destination({"resource_field": "to"}, kind="agent")
    agent = Agent(world)
    agent.propose()
    restore(world)
    resume(world, seconds=0)
    assert agent.act("answer", fence=1, outcome="not_sent").status_code == 409
    agent.act("begin")
    assert Operation.objects.get().attempts.count() == 1
    assert agent.act("answer", fence=1, outcome="applied").status_code == 200
    world.work()
    assert standing(agent.task) == "completed recorded applied"


def test_a_restore_is_on_record_voids_password_links_and_survives_a_clock_that_is_behind(world, shop):
    world.destination(shop.config())
    shop.plan(lost_answer())
    task, number = world.run(), world.owner.link_number
    restoring.take_stock(backed_up_at=world.now() + timedelta(days=1))
    assert (instance.is_paused(), Event.objects.filter(name="instance.restored").count()) == (True, 1)
    assert operation(task).attempts.last().began_at <= world.now()
    assert fresh(world.owner).link_number > number + 1000
