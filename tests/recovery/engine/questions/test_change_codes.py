"""A stale question and its decision go by codes, whatever the sentences say."""

from importlib import import_module
from types import SimpleNamespace

import pytest

from ledger.models import Operation
from recovery.engine.questions.models import Question
from recovery.runtime.wakeups import wake
from tests.reporting import ANA, INVOICES, report_task, reporter
from tests.servers.shop import terms
from tests.world import operation, question

codes_of = import_module("recovery.migrations.0009_change_codes").codes_of


@pytest.fixture
def stale(world, shop, model):
    world.destination(shop.config())
    world.model(model.config())
    model.policy = reporter
    task = world.start(report_task(grant=terms(ask_first=True), recipients=[ANA]))
    world.upload(task, INVOICES + "Initech,50\n")
    return task


def test_the_migration_gives_a_stored_question_the_codes_that_it_would_get_today(stale):
    assert codes_of(question(stale), Operation.objects) == question(stale).change_codes == ["source 2 invoices.csv"]


def test_the_migration_reads_each_sentence(stale):
    sentences = {
        "Correction 3 was added by olga.": "correction 3",
        "The recipients have changed.": "recipients 0",
        "The source a b.csv has changed.": "source 0 a b.csv",
        "The source a.csv can no longer be read, so it may have changed.": "unreadable a.csv",
        "bo@acme.example is no longer a recipient.": "former_recipient bo@acme.example",
        "It carries an earlier version of report.md.": "rewritten report.md",
        "shop has been pointed at another account.": "account",
        f"An earlier action was denied: {operation(stale).summary}.": f"earlier_denied {operation(stale).id}",
    }
    stored = SimpleNamespace(changes=list(sentences), task_id=stale.id, operation_id=None)
    assert codes_of(stored, Operation.objects) == sorted(sentences.values())


def test_a_question_in_other_words_stays_open_and_its_approval_holds(world, shop, stale):
    asked = question(stale)
    Question.objects.filter(id=asked.id).update(changes=["An older release said this differently."])
    wake([stale.id])
    world.decide(stale, "approve")
    assert (Question.objects.get(id=asked.id).decision.choice, shop.counts) == ("approve", (1, 1))
