"""A check that could never pass is an error when the task is submitted."""

import pytest

from ledger.errors import Invalid
from tests.reporting import ANA, BOB, model_task, send
from tests.servers.model import calls
from tests.servers.shop import order, terms
from tests.servers.smtp import SmtpServer
from tests.world import ending, everything_stored


@pytest.fixture
def grant(desk, shop, tmp_path):
    with SmtpServer() as smtp:
        desk.destination(smtp.config(), name="mail", kind="email")
    desk.destination({"folder": str(tmp_path)}, name="folder", kind="files")
    desk.destination({"api_key": "sk_test_unused"}, name="stripe", kind="stripe")
    desk.destination({}, name="own", kind="agent")
    desk.destination({"url": shop.config()["url"]}, name="hook")
    desk.destination(shop.config(), name="other")
    actions = {"shop": "send", "mail": "send", "folder": "write", "stripe": "refund", "own": "send", "hook": "send"}
    return terms() | {"allow": [{"destination": d, "action": a, "resources": ["*"]} for d, a in actions.items()]}


def applied(destination="shop", **more):
    return {"kind": "applied", "destination": destination, **more}


def test_a_check_that_no_tool_of_the_model_can_meet_is_refused(desk, grant):
    before = everything_stored()
    for check, field in [
        (applied("other"), "destination"),
        (applied("own"), "destination"),
        (applied("stripe", carrying="report.md"), "carrying"),
        (applied("stripe", resource="pi_1"), "resource"),
        (applied("hook", resource=ANA), "resource"),
        (applied("mail", resource=f"Ana <{ANA}>"), "resource"),
        (applied("folder", resource="/srv/report.md"), "resource"),
    ]:
        with pytest.raises(Invalid, match="can never be met") as refused:
            desk.enter(model_task(grant=grant, checks=[applied(), check]))
        assert refused.value.field == f"checks.1.{field}"
    assert everything_stored() == before


def test_a_check_that_a_tool_can_meet_is_taken(desk, grant):
    checks = [
        *(applied(name, carrying="report.md") for name in ("shop", "mail", "folder", "hook")),
        *(applied("stripe", resource=each) for each in ("cus_1", "c*", "guest")),
        applied("mail", resource="*@acme.example"),
        applied("folder", resource="2026/**"),
    ]
    assert desk.enter(model_task(grant=grant, checks=checks)).checks.count() == len(checks)


@pytest.mark.parametrize("limits", [{"resources": [BOB]}, {"max_operations": 0}])
def test_a_check_beyond_the_grant_is_taken_because_an_owner_can_authorize_the_action(desk, shop, model, limits):
    model.plan(calls(send()))
    task = desk.start(model_task(grant=terms(**limits), checks=[applied(resource=ANA)]))
    desk.decide(task, "authorize")
    assert (ending(task), shop.counts) == ("completed", (1, 1))


@pytest.mark.parametrize(
    ("check", "field"),
    [(applied("other"), "destination"), (applied(resource=BOB), "resource"), (applied(count=2), "count")],
)
def test_a_check_that_the_fixed_steps_cannot_meet_is_refused_before_any_is_sent(desk, shop, check, field):
    desk.destination(shop.config(), name="other")
    with pytest.raises(Invalid, match="can never be met") as refused:
        desk.run(order(), checks=[check])
    assert (refused.value.field, shop.counts) == (f"checks.0.{field}", (0, 0))
