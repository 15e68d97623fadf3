"""Subjects, names and amounts are found as a founder types them, and only by those who may read them."""

import base64
import re
from unittest import mock

import pytest
from django.db import connection
from django.db.migrations.loader import MigrationLoader
from django.test.utils import CaptureQueriesContext

from ledger import destinations
from ledger.models import Destination, Operation
from ledger.sealing import sealer
from recovery.reports.listing import envelopes, following, searching
from recovery.reports.listing.models import Listing
from recovery.reports.listing.searching import Search
from tests.servers.shop import order, payment
from tests.servers.smtp import SmtpServer
from tests.world import operation

PDF = {"filename": "a.pdf", "base64": base64.b64encode(b"%PDF" * 5000).decode()}
AN_ID = "0a1b120c-120d-4e40-a120-b3c4d5e6f7a8"


def all_find(searches, names):
    return dict.fromkeys(searches, names)


FOR_ANYONE = {
    "mia": [],
    "m.chen": ["mia", "bare"],
    "Mia <m.chen@acme.example>": ["mia", "bare"],
    '"Chen, Mia" <M.Chen@acme.example>,': ["mia", "bare"],
    "Somebody Else <m.chen@acme.example>": ["mia", "bare"],
    "<m.chen@acme.example>; José <j@acme.example>": [],
    "confidential": [],
    **all_find(["120", "120.00", "120.0", "120,00", "$120", "US$120", "120$", "120usd", "USD 120"], ["120"]),
    **all_find(["120.00 USD", "$ 120.00", "120 dollars", "-120", "(120)", "１２０", "refund 120"], ["120"]),
    **all_find(["1,200.50", "1200.5", "1.200,50", "1 200,50 €", "1'200.50", "€1,200.50", "EUR1200.50"], ["1200.5"]),
    **all_find(["€120", "120 EUR", "12", "20", "200.50", "120.01", "$1,200.50"], []),
    **all_find(["3120", "3,120", "3.120", "40", "3,160.00"], ["two"]),
    "kasse": ["120", "1200.5", "two"],
    "kass": [],
}
FOR_OWNERS = {
    "mia": ["mia"],
    "MIA chen": ["mia"],
    "quarterly": ["mia", "bare"],
    "“Quarterly report”": ["mia"],
    "report m.chen": ["mia"],
    "jose": ["large"],
    "Hidden Copy": ["large"],
    "请款": ["large"],
    "$75": ["large"],
    "ticket": ["api"],
    "noor": ["api"],
}


@pytest.fixture
def tasks(world, shop):
    def mail(to, subject, **more):
        arguments = {"to": [to], "subject": subject, "body": "Confidential", **more}
        return world.submit(arguments, destination="mail", key=f"t{len(made)}", keys=[f"k{len(made)}"], goal="Write")

    def pay(*arguments):
        keys = [f"{AN_ID}/{chr(97 + len(made))}{chr(97 + n)}" for n in range(len(arguments))]
        return world.submit(*arguments, destination="bank", key=keys[0], keys=keys, goal="Pay")

    with SmtpServer() as smtp:
        world.destination(smtp.config(), name="mail", kind="email")
    world.destination(shop.config())
    bank, made = world.destination(shop.config(money=True), name="bank"), {}
    made["mia"] = mail("Mia Chen <m.chen@acme.example>", "Quarterly report")
    made["bare"] = mail("m.chen@acme.example", "Quarterly figures")
    made["large"] = mail(
        "José <j@acme.example>", "请款单 for $75.00", bcc=["Hidden Copy <h@acme.example>"], attachments=[PDF]
    )
    made["api"] = world.submit(order(Subject="Your\0ticket", Cc="Noor <n@x.example>"), key="api", keys=["api"])
    made["120"] = pay(payment("120.00"))
    made["1200.5"] = pay(payment("1200.5", currency="EUR"))
    made["two"] = pay(payment("3120"), payment("40.00"))
    Destination.objects.filter(id=bank.id).update(display_name="Die Kasse")
    return made


def listed():
    sealer.catch_up()
    following.catch_up()


def found(tasks, words, *, as_owner):
    ids = Search(words=words, as_owner=as_owner).newest(9)
    return [name for name, task in tasks.items() if task.id in ids]


def test_each_way_to_type_it_finds_the_same_from_the_ledger_the_listings_and_the_index(world, tasks):
    def check():
        for words, expected in (FOR_ANYONE | FOR_OWNERS).items():
            assert found(tasks, words, as_owner=True) == expected, words
            assert found(tasks, words, as_owner=False) == FOR_ANYONE.get(words, []), words

    destinations.retitle(destinations.named("bank"), {"send": "Refund of {amount}"}, by=world.owner)
    check()
    listed()
    check()
    with mock.patch.object(searching, "_NEWEST_READ", 0):
        check()


def test_an_accountants_pages_are_the_same_for_a_right_guess_as_for_a_wrong_one(world, tasks):
    accountant = world.browser("accountant")

    def page(words):
        return re.sub(rf'{words}|value="\w{{64}}"|"Capyweb-Shown": "\w+"', "", accountant.get(f"/tasks?q={words}").text)

    for _ in range(2):
        assert page("quarterly") == page("zeppelin")
        assert not re.search("Quarterly|Mia|José|请款|Noor|ticket", accountant.get("/tasks").text)
        assert f"/tasks/{tasks['mia'].id}" in world.browser().get("/tasks?q=quarterly").text
        listed()


@pytest.mark.parametrize("words", ["mia", "5", "120", "$120", "1,200.50 EUR", "quarterly", "Mia <m@acme.example>"])
def test_a_short_name_and_an_amount_are_looked_up_in_the_index(world, words):
    search = Search(words=words, as_owner=True)
    with connection.cursor() as cursor:
        cursor.execute("BEGIN; SET LOCAL enable_seqscan = off")
        cursor.execute(f"EXPLAIN SELECT FROM recovery_listing WHERE {search._index}", search._values)
        plan = str(cursor.fetchall())
        cursor.execute("ROLLBACK")
    assert ("listing_fragments" in plan, "listing_owners_fragments" in plan, "Seq Scan" in plan) == (True, True, False)


def test_large_arguments_are_read_once_and_again_after_a_correction(tasks):
    large = operation(tasks["large"])
    listed()
    with CaptureQueriesContext(connection) as queries:
        assert envelopes.of([large.id])[large.id].subject == "请款单 for $75.00"
    assert len(queries) == 1
    corrected = large.arguments_json.replace("请款单", "Reminder")
    Operation.objects.filter(id=large.id).update(arguments_json=corrected, digest="another")
    assert envelopes.of([large.id])[large.id].subject == "Reminder for $75.00"


def test_the_upgrade_has_the_listings_of_a_release_written_again(tasks):
    listed()
    Listing.objects.update(text="as a release wrote it", fragments=[], owners_text="", owners_fragments=[])
    assert found(tasks, "quarterly", as_owner=True) == []
    (migration,) = [each for each in MigrationLoader(None).disk_migrations.values() if "owners_search" in each.name]
    with connection.cursor() as cursor:
        cursor.execute(migration.operations[0].sql)
    for _ in range(2):
        assert (found(tasks, "quarterly", as_owner=True), found(tasks, "120", as_owner=False)) == (
            ["mia", "bare"],
            ["120"],
        )
        following.catch_up()
    assert Listing.objects.count() == len(tasks)
