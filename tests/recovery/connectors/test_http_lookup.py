from decimal import Decimal
from typing import Any

import pytest

from ledger import exact_json
from recovery.connectors.results import Found
from tests.recovery.connectors.calls import BRIEF, Operation, connect, verdict
from tests.recovery.connectors.sockets import HttpServer, endless, reply

INVOICE = {"reference": "INV-7", "amount": "120.00"}
OURS = {"id": 41, "number": "INV-7", "total": 120, "status": "sent"}
OTHER = OURS | {"id": 40, "number": "INV-6"}
SEARCH = {"records": "data", "match": {"number": "{arguments.reference}"}}
MEANING = {
    "expect": {"total": "{arguments.amount}"},
    "pending": {"status": "queued"},
    "reversed": {"status": ["void", "failed"]},
}


def invoice(api: HttpServer, path: str = "/invoices/{operation_id}", /, **lookup: Any) -> Operation:
    lookup = {"url": api.url + path, "settle_seconds": 60} | lookup
    config = {"url": api.url + "/invoices", "secret_headers": {"Authorization": "hush"}, "lookup": lookup}
    return Operation(connect("http", config), INVOICE)


def search(api: HttpServer, **lookup: Any) -> Operation:
    return invoice(api, "/invoices?number={arguments.reference}", **SEARCH | MEANING | lookup)


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (reply(200, b"anything"), "Found applied"),
        (reply(200, {}), "Found applied"),
        (reply(200, []), "CannotTell"),
        (reply(404), "Absent"),
        (reply(404, b"whole")[:-1], "CannotTell failed"),
        (b"", "CannotTell failed"),
        *[(reply(status, Location="/"), "CannotTell failed") for status in (202, 206, 302, 401, 410, 429, 500)],
    ],
)
def test_with_only_a_url_the_status_decides(api: HttpServer, answer: bytes, expected: str) -> None:
    operation = invoice(api)
    api.answer = lambda peer: peer.sendall(answer if operation.id in api.requests[-1].target else reply(404))
    assert verdict(operation.look_up()) == expected
    assert {request.method for request in api.requests} == {"GET"}


def test_without_a_settle_time_no_miss_proves_anything(api: HttpServer) -> None:
    assert verdict(invoice(api, settle_seconds=None).look_up()) == "CannotTell"
    api.answer = reply(200, {"data": []})
    assert verdict(search(api, settle_seconds=None).look_up()) == "CannotTell"


def test_a_lookup_that_drips_fails_at_the_deadline(api: HttpServer) -> None:
    api.answer = endless(b"HTTP/1.1 404 Not Found\r\n\r\n", b" ")
    assert verdict(invoice(api).look_up(within=BRIEF)) == "CannotTell failed"


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        ({"data": [OTHER, OURS]}, "Found applied"),
        ({"data": OURS}, "Found applied"),
        ({"data": [OURS], "has_more": True}, "Found applied"),
        ({"data": [OURS | {"status": "queued", "total": None}]}, "Found pending"),
        ({"data": [OURS | {"status": "void", "total": 0}]}, "Found reversed"),
        ({"data": [OURS | {"total": 12}]}, "Found different"),
        ({"data": [{"number": "INV-7"}]}, "Found different"),
        ({"data": []}, "Absent"),
        ({"data": [], "has_more": False, "next": None}, "Absent"),
        ({"data": [], "nextPageToken": "abc"}, "CannotTell"),
        ({"data": [OTHER]}, "CannotTell"),
        ({"data": OTHER}, "CannotTell"),
        ({"data": None}, "CannotTell failed"),
        ({"data": ["INV-7"]}, "CannotTell failed"),
        ({"error": "try later"}, "CannotTell failed"),
        (b"<h1>Sign in</h1>", "CannotTell failed"),
    ],
)
def test_a_search_is_judged_by_its_content(api: HttpServer, document: Any, expected: str) -> None:
    api.answer = reply(200, document)
    assert verdict(search(api).look_up()) == expected
    assert api.requests[0].target == "/invoices?number=INV-7"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (reply(200, {"data": [OTHER], "pages": 1}), "Absent"),
        (reply(200, {"data": [OTHER], "pages": 2}), "CannotTell"),
        (reply(200, {"data": []}), "CannotTell"),
        (reply(200, {"data": [OTHER], "pages": 1}, Link='</a>; rel="prev", </b>; rel="next"'), "CannotTell"),
        (reply(200, {"data": [{"renamed": "INV-7"}], "pages": 1}), "CannotTell"),
        (reply(404), "CannotTell failed"),
    ],
)
def test_a_list_proves_absence_only_when_it_is_whole(api: HttpServer, answer: bytes, expected: str) -> None:
    api.answer = answer
    assert verdict(search(api, complete={"pages": 1}).look_up()) == expected


def test_a_bare_list_that_is_never_paged_can_be_declared_so(api: HttpServer) -> None:
    api.answer = reply(200, [OTHER])
    assert verdict(search(api, records=None, complete={}).look_up()) == "Absent"


def test_only_our_records_are_kept_and_two_of_them_are_pointed_out(api: HttpServer) -> None:
    undone = OURS | {"status": "void"}
    api.answer = reply(200, {"data": [undone, OTHER, OURS]})
    found = search(api).look_up()
    assert isinstance(found, Found)
    assert (found.status, exact_json.loads(found.body)) == ("applied", [undone, OURS])
    assert "2 records" in found.summary


@pytest.mark.parametrize(
    ("sent", "held", "same"),
    [
        ("120.00", 120, True),
        (Decimal("4.5"), "4.50", True),
        ({"a": [1, "x"]}, {"a": ["1", "x"]}, True),
        (None, None, True),
        (["a", "b"], "a", False),
        ("007", 7, False),
        ("1.0", "1", False),
        (True, 1, False),
        (10**30, 10**30 + 1, False),
    ],
)
def test_values_are_compared_exactly_but_a_number_equals_its_numeral(
    api: HttpServer, sent: Any, held: Any, same: bool
) -> None:
    api.answer = reply(200, {"id": 1, "v": held})
    lookup = {"url": api.url + "/{operation_id}", "expect": {"v": "{arguments.v}"}}
    found = Operation(connect("http", {"url": api.url, "lookup": lookup}), {"v": sent}).look_up()
    assert verdict(found) == ("Found applied" if same else "Found different")


def test_an_id_from_the_answer_leads_to_the_record(api: HttpServer) -> None:
    api.answer = reply(200, OURS)
    operation = invoice(api, "/invoices/{answer.invoice.id}", **MEANING)
    assert verdict(operation.look_up(b'{"invoice": {"id": "a/41"}}')) == "Found applied"
    assert api.requests[0].target == "/invoices/a%2F41"


@pytest.mark.parametrize("answer", [None, b"", b"OK", b"{}", b'{"id": null}', b'{"id": ".."}'])
def test_without_a_usable_id_only_the_fallback_can_tell(api: HttpServer, answer: bytes | None) -> None:
    api.answer = reply(200, {"data": [OURS | {"status": "queued"}]})
    assert verdict(invoice(api, "/invoices/{answer.id}").look_up(answer)) == "CannotTell"
    assert api.requests == []
    operation = invoice(api, "/invoices/{answer.id}", fallback={"url": api.url + "/search"} | SEARCH, **MEANING)
    assert verdict(operation.look_up(answer)) == "Found pending"
    assert api.requests[0].target == "/search"


def test_secret_headers_stay_with_their_origin(api: HttpServer) -> None:
    with HttpServer() as elsewhere:
        url = elsewhere.url + "/{operation_id}"
        invoice(api).look_up()
        invoice(api, url=url).look_up()
        invoice(api, url=url, secret_headers={"Authorization": "its own"}).look_up()
    sent = [request.headers["Authorization"] for request in api.requests + elsewhere.requests]
    assert sent == ["hush", None, "its own"]


@pytest.mark.parametrize(
    "document",
    [None, False, {"data": None}, {"items": [], "total": 0}, {"ok": False, "why": "?"}, {"error": "not_found"}],
)
def test_a_200_that_says_there_is_no_such_thing_finds_nothing(api: HttpServer, document: Any) -> None:
    api.answer = reply(200, exact_json.dumps(document).encode())
    assert verdict(invoice(api).look_up()) == "CannotTell"


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (lambda asked, ours: reply(200, [OTHER]), "CannotTell"),
        (lambda asked, ours: reply(200, [OTHER, OURS | {"memo": f"for {ours}"}]), "Found applied"),
        (lambda asked, ours: reply(200, {"query": asked, "hits": []}), "CannotTell"),
        (lambda asked, ours: reply(200, {"hits": [OTHER]}), "CannotTell"),
        (lambda asked, ours: reply(200, {"hits": [OTHER, OURS | {"memo": ours}]}), "Found applied"),
        (lambda asked, ours: reply(200, b"<h1>Sign in</h1>"), "CannotTell"),
        (lambda asked, ours: reply(200, OURS) if asked == ours else reply(404), "Found applied"),
        (lambda asked, ours: reply(200, OURS) if asked == ours else reply(503), "CannotTell failed"),
    ],
)
def test_an_id_in_the_query_string_may_be_ignored_or_echoed(api: HttpServer, answer: Any, expected: str) -> None:
    operation = invoice(api, "/invoices?ref={operation_id}")
    api.answer = lambda peer: peer.sendall(answer(api.requests[-1].target.partition("=")[2], operation.id))
    assert verdict(operation.look_up()) == expected


def test_a_record_that_names_the_operation_and_fails_the_match_is_not_absent(api: HttpServer) -> None:
    operation = search(api, complete={})
    api.answer = reply(200, {"data": [OTHER | {"memo": operation.id}]})
    assert verdict(operation.look_up()) == "CannotTell"


@pytest.mark.parametrize(
    ("path", "settings", "expected"),
    [
        ("/invoices/{arguments.reference}", {"records": "data"}, "Absent"),
        ("/invoice?ref={operation_id}", {}, "Absent"),
        ("/invoices?q={arguments.reference}", {}, "CannotTell failed"),
        ("/invoices", {"match": {"ref": "{operation_id}"}}, "CannotTell failed"),
        ("/books/{arguments.reference}/invoices", {"match": {"total": "{arguments.amount}"}}, "CannotTell failed"),
    ],
)
def test_a_404_is_a_miss_only_where_the_address_names_one_record(
    api: HttpServer, path: str, settings: dict[str, Any], expected: str
) -> None:
    api.answer = reply(404)
    assert verdict(invoice(api, path, **settings).look_up()) == expected


@pytest.mark.parametrize(
    "nothing",
    [
        lambda asked: {},
        lambda asked: {"ok": True, "data": None},
        lambda asked: {"object": "list", "data": [], "has_more": False},
        lambda asked: {"status": "error", "message": f"No order {asked}", "request": f"req_{asked[:8]}1"},
        lambda asked: {"id": asked, "state": "unknown"},
        lambda asked: [{"message": "Not found"}],
    ],
)
@pytest.mark.parametrize(("exists", "expected"), [(False, "CannotTell"), (True, "Found applied")])
def test_a_reply_that_any_id_gets_is_no_record(api: HttpServer, nothing: Any, exists: bool, expected: str) -> None:
    operation = invoice(api)

    def answer(peer: Any) -> None:
        asked = api.requests[-1].target.rpartition("/")[2]
        peer.sendall(reply(200, OURS if exists and asked == operation.id else nothing(asked)))

    api.answer = answer
    assert verdict(operation.look_up()) == expected


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(
    ("fields", "answer", "expected"),
    [
        ({}, None, "Found applied"),
        ({"ok": False}, None, "CannotTell"),
        ({"result": "declined"}, None, "CannotTell"),
        ({"status": "failed"}, None, "CannotTell"),
        ({"status": "failed"}, b'{"id": 41}', "Found different"),
    ],
)
def test_a_record_of_a_failure_confirms_nothing(
    api: HttpServer, listed: bool, fields: dict[str, Any], answer: bytes | None, expected: str
) -> None:
    settings = {"success": {"result": "paid"}, "failure": {"status": "failed"}}
    lookup = {"url": api.url, "match": {"ref": "{operation_id}"}, "settle_seconds": 60}
    operation = Operation(connect("http", {"url": api.url, "lookup": lookup, **settings}), INVOICE)
    record = OURS | {"ref": operation.id} | fields
    api.answer = reply(200, [record] if listed else record)
    assert verdict(operation.look_up(answer)) == expected
