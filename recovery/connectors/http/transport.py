"""Sends one request, and knows whether any of it left."""

from ledger import exact_json
from recovery.connectors.base import Halted, LastCheck, Request
from recovery.connectors.http import layout, replies
from recovery.connectors.http.config import Config
from recovery.connectors.http.exchange import FAILURES, Exchange, Reply
from recovery.connectors.http.urls import Origin
from recovery.connectors.results import NotSent, SendResult, Unknown
from recovery.connectors.wire import Wire, is_bad_certificate


def send(config: Config, request: Request, last_check: LastCheck) -> SendResult:
    origin = config.url.origin
    if config.sends_all_as_json:
        target = config.url.render({"operation_id": request.operation_id, "arguments": request.arguments})
        headers, body = dict[str, str](), request.content
    else:
        target, headers, body = layout.lay_out(config, request.operation_id, exact_json.loads(request.content))
    headers = headers | config.headers | config.secret_headers | {"Capyweb-Operation": request.operation_id}
    if config.idempotency:
        headers[config.idempotency.header] = request.operation_id
    exchange = Exchange(origin, config.method, target, headers, body)
    reply = transmit(
        origin, exchange, deadline=request.deadline, last_check=last_check, ca_certificate=config.ca_certificate
    )
    return replies.judge(config, reply, request) if isinstance(reply, Reply) else reply


def transmit(
    origin: Origin,
    exchange: Exchange,
    *,
    deadline: float,
    last_check: LastCheck | None,
    ca_certificate: str | None = None,
) -> Reply | NotSent | Unknown:
    with Wire(origin.host, origin.port, deadline=deadline, ca_certificate=ca_certificate) as wire:
        try:
            wire.connect(tls=origin.scheme == "https")
            if last_check:
                last_check()  # a server may act on the headers alone, so the first byte is the point of no return
            wire.time_left()
        except Halted:
            return NotSent("It was stopped before any of it was sent.")
        except OSError as error:
            summary = f"Nothing was sent to the destination: {wire.explain(error)}."
            return NotSent(summary, needs_person=is_bad_certificate(error))
        try:
            return exchange.run(wire)
        except FAILURES as error:
            return Unknown(f"It went out, then {wire.explain(error)} before the destination answered.")
