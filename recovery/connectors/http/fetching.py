"""Gets something from the API, as a task's source or for an action that only reads."""

from ledger.errors import Invalid
from recovery.connectors.base import Arguments
from recovery.connectors.http import layout
from recovery.connectors.http.config import Config
from recovery.connectors.http.exchange import Exchange, NoReply
from recovery.connectors.results import MAX_BODY_BYTES, Reading, Unreadable


def target(config: Config, path: str) -> str:
    if config.source_url is None:
        raise Invalid("cannot be read from, because it has no source_url", field="destination")
    return config.source_url.render({"arguments": {"path": path}})


def fetch(config: Config, path: str, deadline: float) -> bytes | Unreadable:
    headers = {"Accept": "*/*"} | config.headers | config.secret_headers | {"Cache-Control": "no-cache"}
    exchange = Exchange(config.url.origin, "GET", target(config, path), headers)
    try:
        reply = exchange.ask(deadline=deadline, ca_certificate=config.ca_certificate)
    except NoReply as why:
        return Unreadable(f"The destination could not be asked: {why}.")
    if reply.status != 200:
        lasting = reply.status < 500 and reply.status not in (202, 408, 425, 429)
        return Unreadable(f"The destination answered {reply}.", lasting=lasting)
    if reply.too_large:
        return Unreadable(f"It is larger than {MAX_BODY_BYTES // 2**20} MiB.", lasting=True)
    return Unreadable("The destination's answer broke off.") if reply.broken else reply.body


def read(config: Config, arguments: Arguments, deadline: float) -> Reading:
    address, headers, body = layout.lay_out(config, "", arguments)
    exchange = Exchange(
        config.url.origin, config.method, address, headers | config.headers | config.secret_headers, body
    )
    try:
        reply = exchange.ask(deadline=deadline, ca_certificate=config.ca_certificate)
    except NoReply as why:
        return Reading(False, f"The destination could not be asked: {why}.")
    if reply.too_large:
        return Reading(False, f"The answer is larger than {MAX_BODY_BYTES // 2**20} MiB. Ask for less.")
    if reply.broken:
        return Reading(False, "The destination's answer broke off.")
    return Reading(200 <= reply.status < 300, f"The destination answered {reply}.", reply.body)
