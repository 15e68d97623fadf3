"""The fields that say how to read a web service's answers and records, and what the pages say of a stored lookup."""

from decimal import Decimal

import pytest
from django.forms import ValidationError
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger import exact_json
from recovery.connectors.http.config import read_config
from recovery.web.forms.assignments import read_conditions, read_document, write_conditions
from recovery.web.forms.destinations import HttpForm
from tests.pages import words
from tests.recovery.web.settings.forms import as_shown, error_at, settings_of

URL = "http://127.0.0.1:1/issues"
NEW, CHANGE = "/settings/destinations/new-http", "/settings/destinations/shop/change"
BASICS = {"name": "shop", "url": URL, "method": "POST"}
BY_TITLE = {"url": URL, "match": {"title": "{arguments.title}"}}

TRICKY = ["true", "NULL", "12", "1E+5", "a, b", "a = b", "a or b", "", " a", '"a"', "“a”", "[a]", "operation_id"]
texts = st.sampled_from(TRICKY) | st.text(st.characters(exclude_characters="{}", exclude_categories=["Cs"]), max_size=6)
steps = st.text(
    st.characters(exclude_characters=".{}", min_codepoint=32, exclude_categories=["Cs"]), min_size=1, max_size=4
)
paths = st.sampled_from(["ok", "a.0.b", "a = b", "a, b", "a: b", " a!", '"a"']) | steps
numbers = st.integers() | st.decimals(allow_nan=False, allow_infinity=False)
values = st.none() | st.booleans() | numbers | texts | paths.map("{{arguments.{}}}".format)
conditions = st.dictionaries(paths, values | st.lists(values, min_size=1, max_size=3), max_size=3)
reading = {"records": st.none() | paths, "match": conditions, "complete": st.none() | conditions}
verdicts = {"expect": conditions, "pending": conditions, "reversed": conditions}
verdicts["settle_seconds"] = st.sampled_from([None, 0, 5, Decimal("2.50")])
by_id = {"url": st.just(URL + "/{operation_id}")}
by_answer = {"url": st.just(URL + "/{answer.id}"), "fallback": st.fixed_dictionaries(by_id, optional=reading)}
marker_text = st.sampled_from(["{operation_id}", "\n\n<!-- {operation_id} -->\n", " a\r{operation_id}"])
configs = st.fixed_dictionaries(
    {"url": st.just(URL), "method": st.sampled_from(["POST", "PUT"])},
    optional={
        "success": conditions,
        "failure": conditions,
        "reference_field": paths,
        "repeats": st.sampled_from([None, "safe"]),
        "incoming": st.booleans(),
        "headers": st.just({}),
        "description": st.sampled_from(["", "One.\nTwo.\n"]),
        "key_fields": st.just(["a, b", "c"]),
        "marker": st.none() | st.fixed_dictionaries({"field": st.just("body")}, optional={"text": marker_text}),
        "lookup": st.one_of(
            st.none(), *(st.fixed_dictionaries(each, optional=reading | verdicts) for each in (by_id, by_answer))
        ),
    },
)


def as_stored(value):
    return exact_json.loads(exact_json.dumps(value))


@settings(max_examples=60)
@given(configs.map(as_stored))
def test_whatever_the_api_stored_survives_opening_and_saving_the_form(config):
    read_config(config)
    form = HttpForm(as_shown("".join(map(str, HttpForm(None, stored=config)))), stored=config)
    assert form.errors == {}
    assert exact_json.dumps(form.settings()) == exact_json.dumps(config)


@settings(max_examples=300)
@given(conditions.map(as_stored))
def test_conditions_keep_their_values_and_types_when_a_line_is_added(stored):
    unwrapped = {name: each[0] if isinstance(each, list) and len(each) == 1 else each for name, each in stored.items()}
    read = read_conditions(write_conditions(stored) + "\r\nadded = 1")
    assert exact_json.dumps(read) == exact_json.dumps(unwrapped | {"added": 1})


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("ok=True\n\n  error == null ", {"ok": True, "error": None}),
        ("status: sent, paid,", {"status": ["sent", "paid"]}),
        ('"status": ["sent", "paid"]', {"status": ["sent", "paid"]}),
        ("title = {arguments.title}", {"title": "{arguments.title}"}),
        ("name = “Lee, Ana”, 'true', O'Neil", {"name": ["Lee, Ana", "true", "O'Neil"]}),
        ("code = 200, 007, 12e4, 1.50", {"code": [200, "007", "12e4", Decimal("1.50")]}),
        ("dc:link = https://a.example/b", {"dc:link": "https://a.example/b"}),
    ],
)
def test_conditions_are_read_as_people_type_them(typed, meant):
    assert repr(read_conditions(typed)) == repr(meant)


@pytest.mark.parametrize(
    ("typed", "cause"),
    [
        ("ok", "write a field, then ="),
        ("ok =", "a value must follow"),
        ("ok = ,", "a value must follow"),
        ("status != failed", "only = can be used"),
        ("status = sent or paid", "put commas between"),
        ("ok = true, status = sent", "a line of its own"),
        ("status = sent\nstatus = paid", "already has a line"),
        ("title = arguments.title", "write {arguments.title} with its braces"),
        ("title = {title}", "must be exactly {operation_id}, {arguments.NAME}"),
        ('title = "Weekly', "must be closed"),
        ("a..b = 1", "must name a field"),
        ("a = 1E+99999999999999999999999", "out of range"),
    ],
)
def test_a_condition_that_cannot_be_meant_is_refused_with_its_cause(typed, cause):
    with pytest.raises(ValidationError) as refusal:
        read_conditions(typed)
    assert cause in refusal.value.message


def test_a_sample_is_read_from_lines_or_from_pasted_json():
    meant = {"title": "[urgent] Disk, again", "to": {"id": 7}, "lines": [{"sku": "a=1"}], "tags": ["a"]}
    typed = 'title = [urgent] Disk, again\nto.id: 7\nlines.0.sku = a=1\ntags = ["a"]'
    assert read_document(typed) == read_document(exact_json.dumps(meant, indent=2)) == meant


def test_the_form_expresses_every_kind_of_proof_and_takes_each_away_again(owner):
    typed = {
        "success": "ok = true",
        "failure": "ok = false",
        "reference_field": "number",
        "repeats": "on",
        "marker_field": "body",
        "marker_text": "<!-- {operation_id} -->",
        "lookup_records": "data",
        "lookup_match": "title = {arguments.title}",
        "lookup_never_pages": "on",
        "lookup_expect": "to = {arguments.to}",
        "lookup_pending": "status = queued, held",
        "lookup_reversed": "status = failed",
        "fallback_url": URL,
        "fallback_complete": "has_more = false",
    }
    owner.post(NEW, BASICS | typed | {"lookup_url": URL + "/{answer.number}"})
    lookup = {"url": URL + "/{answer.number}"}
    before = settings_of("shop")
    assert before == {
        "url": URL,
        "method": "POST",
        "success": {"ok": True},
        "failure": {"ok": False},
        "reference_field": "number",
        "repeats": "safe",
        "marker": {"field": "body", "text": "<!-- {operation_id} -->"},
        "lookup": lookup
        | {"records": "data", "match": {"title": "{arguments.title}"}, "complete": {}}
        | {"expect": {"to": "{arguments.to}"}, "pending": {"status": ["queued", "held"]}}
        | {"reversed": {"status": "failed"}, "fallback": {"url": URL, "complete": {"has_more": False}}},
    }
    assert owner.post(CHANGE, as_shown(owner.get(CHANGE).text)).status_code == 302
    assert settings_of("shop") == before
    owner.post(CHANGE, dict.fromkeys(typed, "") | {"method": "POST", "no_fallback": "on"})
    assert settings_of("shop") == {"url": URL, "method": "POST", "lookup": lookup}


@pytest.mark.parametrize(
    ("typed", "field", "cause"),
    [
        ({"success": "ok"}, "success", "In “ok”"),
        ({"failure": "id = {answer.id}"}, "failure", "Cannot use {answer.NAME}"),
        ({"marker_text": "{operation_id}"}, "marker_field", "Is required"),
        ({"marker_field": "body", "marker_text": "ref"}, "marker_text", "Must hold {operation_id}"),
        ({"lookup_never_pages": "on"}, "lookup_url", "Is required"),
        ({"lookup_url": URL}, "lookup_url", "Needs a placeholder"),
        ({"lookup_complete": "more = false", "lookup_never_pages": "on"}, "lookup_complete", "untick"),
        ({"lookup_url": URL + "/{operation_id}", "fallback_url": URL}, "fallback_url", "Would never be used"),
    ],
)
def test_a_mistake_in_the_proof_is_named_beside_its_field(owner, typed, field, cause):
    assert cause in error_at(owner.post(NEW, BASICS | typed), field)


def test_the_help_for_a_marker_shows_its_example_as_text(owner):
    assert "Such as &lt;!-- {operation_id} --&gt;" in owner.get(NEW).text


@pytest.mark.parametrize(
    ("config", "follows", "weakness"),
    [
        ({}, "you are asked: there is no way to check", ""),
        ({"marker": {"field": "body"}}, "you are asked: there is no way to check", ""),
        ({"repeats": "safe"}, "Capyweb may send again without asking", ""),
        ({"idempotency": {"header": "Key", "window_seconds": 86400}}, "Capyweb can safely send again, since", ""),
        ({"idempotency": {"header": "Key", "window_seconds": 5}}, "you are asked", ""),
        ({"lookup": {"url": URL + "/{operation_id}"}}, "Capyweb looks for it, and asks you unless", ""),
        ({"lookup": BY_TITLE | {"settle_seconds": 0}}, "Capyweb looks for a matching record that was not there", ""),
        ({"lookup": BY_TITLE, "marker": {"field": "body"}}, "Capyweb looks for its marker", ""),
        ({"lookup": {"url": URL + "?q={arguments.title}"}}, "you are asked: its lookup cannot tell", "a match"),
        (
            {"lookup": {"url": URL + "?q={arguments.title}", "settle_seconds": 5}},
            "Capyweb sends again if its search shows that there is nothing, and otherwise asks you",
            "a match",
        ),
        ({"lookup": {"url": URL + "/{answer.id}", "settle_seconds": 5}}, "you are asked", "second"),
        ({"lookup": {"url": URL + "/{answer.id}", "fallback": BY_TITLE}}, "Capyweb looks for a matching record", ""),
    ],
)
def test_the_pages_say_what_follows_a_lost_answer_and_how_to_mend_a_weak_lookup(
    world, owner, config, follows, weakness
):
    world.destination({"url": URL} | config)
    listed, change = words(owner.get("/settings/destinations")), words(owner.get(CHANGE))
    assert f"If its answer is ever lost, {follows}" in listed
    for name, mend in {"a match": "Give the lookup a match", "second": "Add a second lookup"}.items():
        assert (mend in listed, mend in change) == (weakness == name, weakness == name)
