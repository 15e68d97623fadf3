"""A real destination of each kind, for the contract tests. A new connector adds one function and one line."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import pytest

from ledger import exact_json
from tests.servers.smtp import SmtpServer
from tests.servers.stripe import Stripe, refund

SECRET = "s3cret-0123456789-abcdef"


@dataclass(frozen=True, kw_only=True)
class Harness:
    config: dict[str, Any]
    """With a lookup, and with `SECRET` wherever a credential can go."""
    unreachable: dict[str, Any]
    """The same, pointed at something that is not there."""
    arguments: Callable[[str], dict[str, Any]]
    """For an action that carries this text."""
    resources: tuple[str, ...]
    arrived: Callable[[], list[str]]
    """The text of each effect, as the destination saw it."""
    fitted: Callable[[str], str] = str
    """As much of a text as the destination can hold."""


def http(fixtures: pytest.FixtureRequest) -> Iterator[Harness]:
    api = fixtures.getfixturevalue("api")

    def config(origin: str) -> dict[str, Any]:
        return {
            "url": f"{origin}/hooks/{SECRET}",
            "secret_headers": {"Authorization": f"Bearer {SECRET}"},
            "resource_field": "to",
            "lookup": {"url": f"{origin}/{SECRET}/{{operation_id}}", "settle_seconds": 2},
        }

    yield Harness(
        config=config(api.url),
        unreachable=config(f"http://127.0.0.1:{fixtures.getfixturevalue('closed_port')}"),
        arguments=lambda text: {"to": "ana@acme.example", "text": text},
        resources=("ana@acme.example",),
        arrived=lambda: [exact_json.loads(effect.body)["text"] for effect in api.effects],
    )


def email(fixtures: pytest.FixtureRequest) -> Iterator[Harness]:
    mailbox, closed_port = fixtures.getfixturevalue("mailbox"), fixtures.getfixturevalue("closed_port")
    with SmtpServer(security="starttls", login=("me", SECRET), on_delivery=mailbox.file) as smtp:
        yield Harness(
            config=smtp.config(imap=mailbox.config()),
            unreachable=smtp.config(port=closed_port, imap=mailbox.config(port=closed_port)),
            arguments=lambda text: {"to": ["ana@acme.example"], "subject": "November", "body": text},
            resources=("ana@acme.example",),
            arrived=lambda: [each.message.get_content().replace("\r\n", "\n") for each in smtp.deliveries],
        )


def files(fixtures: pytest.FixtureRequest) -> Iterator[Harness]:
    folder: Path = fixtures.getfixturevalue("tmp_path")
    yield Harness(
        config={"folder": str(folder)},
        unreachable={"folder": str(folder / "unmounted")},
        arguments=lambda text: {"path": "2026/report.txt", "text": text},
        resources=("2026/report.txt",),
        arrived=lambda: [path.read_bytes().decode() for path in folder.glob("*/*")],
    )


def stripe(fixtures: pytest.FixtureRequest) -> Iterator[Harness]:
    with Stripe(api_key=f"sk_test_{SECRET}") as server:
        payment = server.payment()
        yield Harness(
            config=server.config(),
            unreachable=server.config(api_url=f"http://127.0.0.1:{fixtures.getfixturevalue('closed_port')}"),
            arguments=lambda text: refund(payment, description=text),
            resources=("cus_ana",),
            arrived=lambda: [each["metadata"]["description"] for each in server.all("refund")],
            fitted=lambda text: text.replace("\0", "")[:500],
        )


def mcp(fixtures: pytest.FixtureRequest) -> Iterator[Harness]:
    from tests.servers.board import Board  # the SDK takes a second to import

    with Board(key=SECRET) as board:
        yield Harness(
            config=board.config(),
            unreachable=board.config(url=f"http://127.0.0.1:{fixtures.getfixturevalue('closed_port')}/mcp"),
            arguments=lambda text: {"to": "ana", "text": text},
            resources=("ana",),
            arrived=lambda: list(board.posts),
        )


HARNESSES = {"http": http, "email": email, "files": files, "stripe": stripe, "mcp": mcp}
