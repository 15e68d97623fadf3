import time
from collections.abc import Mapping
from http import HTTPStatus

from recovery.connectors.http.exchange import Exchange, NoReply
from recovery.connectors.http.urls import UrlTemplate
from recovery.notify.media.base import Failure
from recovery.runtime import runner


def call(method: str, url: str, headers: Mapping[str, str], body: bytes = b"", *, seconds: float) -> Failure | None:
    """One HTTP request. Only 2xx is a success, so a redirect is not."""
    address = UrlTemplate.parse(url)
    exchange = Exchange(address.origin, method, address.render({}), headers, body)
    try:
        with runner.waiting():
            reply = exchange.ask(deadline=time.monotonic() + seconds)
    except NoReply as why:
        return Failure(f"{str(why).capitalize()}.")
    return None if reply.status < 300 else Failure(f"It answered {reply}.", gone=reply.status == HTTPStatus.GONE)
