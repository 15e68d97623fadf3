"""A channel that sends through a destination's mail server."""

import pytest

from ledger import instance, services
from ledger.errors import Invalid
from ledger.models import Attempt, Operation
from ledger.models.services import Availability
from recovery.notify import channels, direct
from recovery.notify.media.registry import settings_of
from recovery.notify.models import Channel, Delivery
from tests.pages import words
from tests.recovery.notify.scenes import add, asking, deliver, let_pass
from tests.servers.smtp import SmtpServer
from tests.world import everything_stored, fresh, question

HOME = "/settings/notifications"
LOGIN = "maya", "пароль ящика"
FORM = {"name": "Maya", "remind_hours": "0", "to": "maya@firm.example", "mailbox": "mail"}


@pytest.fixture
def smtp():
    with SmtpServer(security="starttls", login=LOGIN) as smtp:
        yield smtp


@pytest.fixture
def mailbox(world, shop, smtp):
    world.destination(shop.config())
    mailbox = world.destination(smtp.config(), name="mail", kind="email")
    services.rename(mailbox, "Почта фирмы", by=world.owner)
    return mailbox


@pytest.fixture
def channel(world, mailbox):
    assert world.browser().post(f"{HOME}/new/mailbox", FORM).status_code == 302
    return Channel.objects.get()


def test_it_needs_no_password_no_grant_and_no_operation_and_a_pause_does_not_hold_it(world, shop, smtp, channel):
    task = asking(world, shop, goal="東京\r\nBcc: eve@evil.example")
    instance.set_paused(paused=True, by=world.owner)
    let_pass(world, minutes=5)
    (mail,) = smtp.deliveries
    assert (mail.recipients, mail.encrypted) == (["maya@firm.example"], True)
    assert (mail.message["Subject"][:10], mail.message["Auto-Submitted"]) == ("Needs you:", "auto-generated")
    assert all(each in mail.message.get_content() for each in ("東京", f"/questions/{question(task).id}"))
    assert (Operation.objects.count(), Attempt.objects.count()) == (1, 0)
    pages = " ".join(words(world.browser().get(url)) for url in (HOME, f"{HOME}/{channel.id}"))
    assert "Tells maya@firm.example by email, through Почта фирмы" in pages
    assert LOGIN[1] not in f"{pages} {everything_stored()} {settings_of(channel).model_dump()}"


def test_it_follows_a_change_of_the_mailbox_and_a_failure_quotes_no_server(world, smtp, channel):
    def error_of_a_test():
        channels.send_test(channel_id=channel.id, by=world.owner)
        deliver(world)
        return Delivery.objects.latest("created_at").error

    with SmtpServer() as moved:
        world.reconfigure(moved.config(), name="mail")
        assert (error_of_a_test(), len(moved.deliveries), smtp.deliveries) == ("", 1, [])
        moved.faults["RCPT"] = "550 its own words"
        assert error_of_a_test() == "The mail server refused maya@firm.example."


@pytest.mark.parametrize("status", [Availability.OFF, Availability.ARCHIVED])
def test_messages_wait_while_the_mailbox_is_not_on_and_the_page_says_why(world, shop, smtp, mailbox, channel, status):
    services.set_status(mailbox, status, by=world.owner)
    asking(world, shop)
    let_pass(world, minutes=2)
    owner = world.browser()
    assert f"Its mailbox, Почта фирмы, is {status.label.lower()}. Nothing is sent until" in words(owner.get(HOME))
    assert (smtp.deliveries, direct.can_mail(), channels.using(mailbox)) == ([], False, [channel])
    assert owner.post(f"{HOME}/{channel.id}", FORM | {"remind_hours": "168"}).status_code == 302
    assert (fresh(channel).remind_hours, fresh(channel).changed_by) == (168, None)
    services.set_status(mailbox, Availability.ON, by=world.owner)
    let_pass(world, minutes=10)
    assert len(smtp.deliveries) == 1


def test_password_links_go_through_it_and_its_recipient_can_be_changed_alone(world, smtp, channel):
    world.browser().post(f"{HOME}/{channel.id}", FORM | {"to": "bo@firm.example"})
    direct.mail(to="ana@firm.example", subject="Your link", body="Here")
    channels.send_test(channel_id=channel.id, by=world.owner)
    deliver(world)
    assert [mail.recipients for mail in smtp.deliveries] == [["ana@firm.example"], ["bo@firm.example"]]


def test_only_a_mailbox_in_use_can_be_chosen(world, smtp, mailbox):
    owner = world.browser()
    services.set_status(
        world.destination(smtp.config(), name="old", kind="email"), Availability.ARCHIVED, by=world.owner
    )
    for name in "old", "shop", "none", "":
        page = owner.post(f"{HOME}/new/mailbox", FORM | {"mailbox": name})
        assert (page.status_code, "Check “ Send through ”" in words(page)) == (422, True)
    with pytest.raises(Invalid, match="must be a connected mailbox"):
        add(world, "mailbox", {"to": "maya@firm.example", "mailbox": "shop"})
    services.set_status(mailbox, Availability.ARCHIVED, by=world.owner)
    assert (owner.get(f"{HOME}/new/mailbox").url, Channel.objects.count()) == (f"{HOME}/new/email", 0)
