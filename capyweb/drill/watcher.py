"""An owner who has signed in, and keeps a live page open."""

from collections.abc import Iterator
from contextlib import contextmanager

from websockets.sync.client import ClientConnection, connect

from capyweb.drill.instance import Instance, plain_client


def sign_in(instance: Instance) -> str:
    """Follows a password link, and returns the session's cookie."""
    link = instance.run("reset-password", "owner").stdout.strip()
    url = f"{instance.url}/password/{link.partition('/password/')[2]}"
    with plain_client(timeout=60) as browser:
        browser.get(url).raise_for_status()
        browser.post(url, data={"password": link[-24:], "csrfmiddlewaretoken": browser.cookies["capyweb_csrf"]})
        return f"capyweb_session={browser.cookies['capyweb_session']}"


@contextmanager
def watching(instance: Instance, cookie: str, *, page: str) -> Iterator[ClientConnection]:
    """Loads the page and opens its socket, as a browser does."""
    with plain_client() as browser:
        browser.get(f"{instance.url}{page}", headers={"Cookie": cookie}).raise_for_status()
    headers = {"Cookie": cookie, "Origin": instance.url}
    with connect(
        f"ws://127.0.0.1:{instance.port}/changes", additional_headers=headers, proxy=None, open_timeout=60
    ) as socket:
        yield socket
