import os
import subprocess
from collections import Counter
from contextlib import suppress
from typing import get_args

import grimp
import psutil
import pytest

from capyweb.drill import injecting, trials
from capyweb.drill.faults import FAULTS
from ledger import inputs
from recovery.agent.submitting import NewTask
from recovery.drills import cards
from recovery.drills.cards import CARDS, Fault
from recovery.drills.cast import SCRIPTED, RealCast


def planned(seed, repeats=1):
    return trials.plan(CARDS, SCRIPTED, seed=seed, repeats=repeats)


def test_every_fault_has_a_card_and_every_card_a_task_that_the_api_takes():
    assert {card.fault for card in CARDS} == set(FAULTS) == set(get_args(Fault))
    for plan in planned(seed=1):
        inputs.parse(NewTask, plan.task | {"grant": plan.task["grant"] | {"expires_at": "2100-01-01T00:00:00Z"}})


def test_a_seed_fixes_the_cases_and_their_order_but_no_id_comes_twice():
    first, again, other = planned(seed=1), planned(seed=1), planned(seed=2)
    assert [(each.card, each.case, each.task) for each in first] == [
        (each.card, each.case, each.task) for each in again
    ]
    assert (first[0].case != other[0].case, [each.card for each in first] != [each.card for each in other]) == (
        True,
        True,
    )
    assert len({each.id for each in first + again}) == 2 * len(CARDS)


def test_nine_repeats_run_three_cases_three_times_each_way_as_a_routing_rule_needs():
    checks = [each for each in planned(seed=1, repeats=9) if each.card.fault == "failing-check"]
    assert list(Counter((each.case.name, each.card.rescue) for each in checks).values()) == [3] * 6


def test_it_harms_no_process_that_it_did_not_start():
    with pytest.raises(injecting.DidNotLand):
        injecting.ours(os.getpid())


def test_what_it_stopped_for_a_fault_goes_on_also_if_that_fault_misses():
    with subprocess.Popen(["cat"], stdin=subprocess.PIPE) as child:
        process, seen = injecting.ours(child.pid), []
        with suppress(injecting.DidNotLand), injecting.frozen(process):
            seen.append(process.status())
            raise injecting.DidNotLand
        seen.append(process.status())
        child.kill()
    assert [status == psutil.STATUS_STOPPED for status in seen] == [True, False]


def test_nothing_that_an_instance_runs_imports_what_injects_a_fault():
    graph = grimp.build_graph("capyweb", "recovery", "ledger", cache_dir=None)
    drill = graph.find_descendants("capyweb.drill") | graph.find_descendants("recovery.drills")
    ways_in = {(by, module) for module in drill for by in graph.find_modules_that_directly_import(module) - drill}
    assert {way for way in ways_in if way[0] != "capyweb.demo"} == {
        ("capyweb.cli", "capyweb.drill.options"),
        ("recovery.web.practice", "recovery.drills.practice_log"),  # the demo's page, which only reads
    }


def test_the_card_over_mcp_claims_no_model_and_its_grant_would_let_a_duplicate_through():
    cast = RealCast(format=1, routine={"model": "theirs", "base_url": "http://127.0.0.1/v1"})
    (plan,) = trials.plan(cards.named("reworded-key"), cast, seed=1, repeats=1)
    assert (plan.models, plan.scripted, plan.task["grant"]["max_operations"]) == ({}, True, 2)
