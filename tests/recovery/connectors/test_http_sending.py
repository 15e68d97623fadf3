import gzip
import json
import socket
from datetime import timedelta
from decimal import Decimal
from typing import Any

import pytest

from recovery.connectors.results import MAX_BODY_BYTES, NotSent
from tests.recovery.connectors.calls import BRIEF, Operation, connect, field_at_fault, verdict
from tests.recovery.connectors.sockets import HttpServer, TcpServer, endless, reply
from tests.servers.smtp import ca_certificate, server_context

KEYED = {"idempotency": {"header": "Idempotency-Key", "window_seconds": 60}}


def post(api: HttpServer, arguments: dict[str, Any] | None = None, **settings: Any) -> Operation:
    return Operation(connect("http", {"url": api.url + "/send"} | settings), arguments or {"to": "ana"})


@pytest.mark.parametrize("method", ["POST", "PUT", "PATCH", "DELETE"])
def test_the_request_carries_the_method_the_headers_and_the_key(api: HttpServer, method: str) -> None:
    headers = {"headers": {"content-type": "application/vnd.api+json"}, "secret_headers": {"X-Token": "hush"}}
    operation = post(api, method=method, **headers, **KEYED)
    operation.send()
    [request] = api.requests
    assert (request.method, request.target, request.headers["X-Token"]) == (method, "/send", "hush")
    assert request.headers.get_all("Content-Type") == ["application/vnd.api+json"]
    assert request.headers["Capyweb-Operation"] == request.headers["Idempotency-Key"] == operation.id


def test_numbers_of_any_size_arrive_exactly(api: HttpServer) -> None:
    post(api, {"n": Decimal("9" * 5000), "price": Decimal("4.50")}).send()
    assert api.requests[0].body == b'{"n":' + b"9" * 5000 + b',"price":4.50}'


def test_a_value_in_the_url_is_encoded_whole(api: HttpServer) -> None:
    url = api.url + "/é/{arguments.a.0}?n={arguments.n}&op={operation_id}"
    operation = post(api, {"a": ["x/y?z#&%2e é\r\n{operation_id}"], "n": 7}, url=url)
    operation.send()
    encoded = "x%2Fy%3Fz%23%26%252e%20%C3%A9%0D%0A%7Boperation_id%7D"
    assert api.requests[0].target == f"/%C3%A9/{encoded}?n=7&op={operation.id}"


@pytest.mark.parametrize(
    ("statuses", "expected"),
    [
        ([200, 201, 202], "Answered applied"),
        ([207, 301, 303, 307, 308, 500, 502, 503, 504, 799], "Unknown"),
        ([408, 418, 419, 420, 424, 440, 444, 460, 499], "Unknown"),
        ([401, 407], "NotSent needs_person"),
        ([421, 425, 429], "NotSent"),
        ([400, 403, 404, 409, 413, 422], "Answered refused"),
    ],
)
def test_a_status_is_judged_and_nothing_is_repeated(api: HttpServer, statuses: list[int], expected: str) -> None:
    for status in statuses:
        api.answer = reply(status, b"because", Location=api.url + "/elsewhere")
        result = post(api).send()
        assert (status, verdict(result), result.body) == (status, expected, b"because")
    assert len(api.requests) == len(statuses)


def test_202_is_pending_where_a_lookup_can_settle_it(api: HttpServer) -> None:
    api.answer = reply(202)
    assert verdict(post(api, lookup={"url": api.url + "/{operation_id}"}).send()) == "Answered pending"


def test_409_under_a_key_clears_only_a_repeat(api: HttpServer) -> None:
    api.answer = reply(409)
    assert verdict(post(api, **KEYED).send()) == "Unknown"
    assert verdict(post(api, **KEYED).send(is_replay=True)) == "NotSent"


@pytest.mark.parametrize(
    ("header", "seconds"),
    [
        ("120", 120),
        ("999999999", 86400),
        ("Fri, 01 Jan 2100 00:00:00 GMT", 86400),
        ("Sun Nov  6 08:49:37 1994", 0),
        ("-5", None),
        ("soon", None),
    ],
)
def test_retry_after_is_passed_on_within_reason(api: HttpServer, header: str, seconds: int | None) -> None:
    api.answer = reply(429, Retry_After=header)
    result = post(api).send()
    assert isinstance(result, NotSent)
    assert result.retry_after == (None if seconds is None else timedelta(seconds=seconds))


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (b"", "Unknown"),
        (b"220 not http\r\n\r\n", "Unknown"),
        (b"HTTP/1.1 200 OK\r\nContent-Le", "Unknown"),
        (reply(200, b"whole")[:-1], "Unknown"),
        (reply(400, b"whole")[:-1], "Unknown"),
        (reply(429, b"whole")[:-1], "NotSent"),
        (reply(200, gzip.compress(b"whole", mtime=0)[:-9], Content_Encoding="gzip"), "Unknown"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n", "Unknown"),
        (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n2\r\nok\r\n0\r\n\r\n", "Answered applied"),
        (b"HTTP/1.0 200 OK\r\n\r\nends with the connection", "Answered applied"),
        (b"HTTP/1.1 204 No Content\r\n\r\n", "Answered applied"),
        (b"HTTP/1.1 103 Early Hints\r\n\r\n" + reply(422), "Answered refused"),
    ],
)
def test_only_a_whole_reply_is_an_answer(api: HttpServer, answer: bytes, expected: str) -> None:
    api.answer = answer
    assert verdict(post(api).send()) == expected
    assert len(api.requests) == 1


@pytest.mark.parametrize(
    ("start", "piece"),
    [
        (b"", b""),
        (b"HTTP/1.1 200 OK\r\nX: ", b"x"),
        (b"HTTP/1.1 200 OK\r\n\r\n", b"x"),
        (b"", b"HTTP/1.1 102 \r\n\r\n"),
    ],
)
def test_a_reply_that_drips_ends_unknown_at_the_deadline(api: HttpServer, start: bytes, piece: bytes) -> None:
    api.answer = endless(start, piece)
    assert verdict(post(api).send(within=1)) == "Unknown"


def test_a_server_that_stops_reading_cannot_hold_the_sender(api: HttpServer) -> None:
    with TcpServer(endless(b"", b"")) as deaf:
        operation = post(api, {"text": "x" * 20_000_000}, url=f"http://127.0.0.1:{deaf.port}")
        assert verdict(operation.send(within=1 + BRIEF)) == "Unknown"


def test_a_refusal_that_comes_before_the_request_is_over_is_heard(api: HttpServer) -> None:
    def refuse(connection: socket.socket) -> None:
        connection.recv(1)
        connection.sendall(reply(413))

    with TcpServer(refuse) as hasty:
        operation = post(api, {"text": "x" * 20_000_000}, url=f"http://127.0.0.1:{hasty.port}")
        assert verdict(operation.send()) == "Answered refused"


def test_an_endless_or_inflating_answer_is_cut_and_says_so(api: HttpServer) -> None:
    bomb = reply(200, gzip.compress(bytes(4 * MAX_BODY_BYTES), 1), Content_Encoding="gzip")
    for api.answer in bomb, endless(b"HTTP/1.1 200 OK\r\n\r\n", bytes(2**20), pause=0):
        result = post(api).send()
        assert (verdict(result), result.body) == ("Answered applied", bytes(MAX_BODY_BYTES))
        assert "Only the first 8 MB" in result.summary


def test_a_proxy_in_the_environment_is_ignored(api: HttpServer, monkeypatch: pytest.MonkeyPatch) -> None:
    with HttpServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url)
        monkeypatch.delenv("no_proxy", raising=False)
        post(api).send()
    assert (len(api.requests), len(proxy.requests)) == (1, 0)


def test_https_needs_a_trusted_certificate_for_the_right_name() -> None:
    with HttpServer(server_context()) as api, HttpServer(server_context("other.example")) as impostor:
        assert verdict(post(api).send()) == "NotSent needs_person"
        assert verdict(post(impostor, ca_certificate=ca_certificate()).send()) == "NotSent needs_person"
        assert api.requests == impostor.requests == []
        assert verdict(post(api, ca_certificate=ca_certificate()).send()) == "Answered applied"


def test_arguments_that_no_longer_fit_the_settings_wait_for_a_person(api: HttpServer) -> None:
    operation = post(api)
    url = api.url + "/{arguments.id}"
    operation.connector = connect("http", {"url": url, "lookup": {"url": url, "settle_seconds": 1}})
    assert verdict(operation.send()) == "NotSent needs_person"
    assert verdict(operation.look_up()) == "CannotTell"
    assert api.requests == []


@pytest.mark.parametrize(
    ("answer", "expected"),
    [
        (reply(403, Retry_After="1"), "NotSent"),
        (reply(403, X_RateLimit_Remaining="0"), "NotSent"),
        (reply(403, {"message": "You have exceeded a secondary rate limit."}), "NotSent"),
        (reply(403, {"error": {"errors": [{"reason": "userRateLimitExceeded"}]}}), "NotSent"),
        (reply(403, {"message": "Must have admin rights"}, X_RateLimit_Remaining="4999"), "Answered refused"),
    ],
)
def test_a_403_is_final_unless_it_says_that_it_is_a_rate_limit(api: HttpServer, answer: bytes, expected: str) -> None:
    api.answer = answer
    assert verdict(post(api).send()) == expected


@pytest.mark.parametrize(
    ("settings", "answer", "expected"),
    [
        ({"success": {"ok": True}}, reply(200, {"ok": "true"}), "Unknown"),
        ({"success": {"ok": True}}, reply(204), "Unknown"),
        ({"success": {"ok": True}}, reply(207, {"ok": True}), "Answered applied"),
        ({"failure": {"ok": False}}, reply(200, {"ok": False}), "Answered refused"),
        ({"failure": {"ok": False}}, reply(200, {}), "Answered applied"),
        ({"failure": {"ok": False}}, reply(500, {"ok": False}), "Unknown"),
        ({"failure": {"ok": False}}, reply(200, {"ok": False})[:-1], "Unknown"),
        ({"failure": {"ok": False}, "success": {"n": 1}}, reply(200, {"ok": False, "n": 1}), "Unknown"),
    ],
)
def test_the_owners_conditions_judge_a_success_status(
    api: HttpServer, settings: dict[str, Any], answer: bytes, expected: str
) -> None:
    api.answer = answer
    assert verdict(post(api, **settings).send()) == expected


@pytest.mark.parametrize(
    ("field", "given", "sent"),
    [
        ("memo", {"n": 1}, {"n": 1, "memo": "[ID]"}),
        ("memo", {"memo": "Rent"}, {"memo": "Rent [ID]"}),
        ("memo", {"memo": "Two\nlines"}, {"memo": "Two\nlines\n\n[ID]"}),
        ("tags", {"tags": ["a"]}, {"tags": ["a", "[ID]"]}),
        ("meta.op", {"n": 1}, {"n": 1, "meta": {"op": "[ID]"}}),
        ("lines.1.memo", {"lines": [{}, {"memo": ""}]}, {"lines": [{}, {"memo": "[ID]"}]}),
    ],
)
def test_a_marker_puts_the_operations_id_into_what_is_sent(api: HttpServer, field: str, given: Any, sent: Any) -> None:
    operation = post(api, given, marker={"field": field, "text": "[{operation_id}]"})
    operation.send()
    assert json.loads(api.requests[0].body.replace(operation.id.encode(), b"ID")) == sent


def test_a_marker_needs_a_place_that_nothing_else_relies_on(api: HttpServer) -> None:
    assert field_at_fault(lambda: post(api, {"memo": 7}, marker={"field": "memo"})) == "memo"
    assert field_at_fault(lambda: post(api, marker={"field": "to"}, resource_field="to")) == "marker.field"
    assert field_at_fault(lambda: post(api, marker={"field": "memo", "text": "fixed"})) == "marker.text"
