"""What someone has set up that outlasts their account, and that they could still use to get in or to listen."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial

from django.db.models import Q

from ledger import accounts
from ledger.access import passwords, people
from ledger.models import Account, Token
from recovery.notify import channels, direct, heartbeat
from recovery.notify.media.registry import settings_of
from recovery.notify.models import Monitor
from recovery.web import words


@dataclass(frozen=True, kw_only=True)
class Leftover:
    key: str
    offer: str
    """What ending it is called, such as "Cancel the token “CI”"."""
    detail: str
    end: Callable[..., None]
    """Takes `by`."""
    person: Account | None = None
    """Whose account it is, if it is one."""


def of(account: Account, *, viewer: Account) -> list[Leftover]:
    kinds = _tokens, _channels, _mailed_links, _monitor, _addresses, partial(_people, viewer=viewer)
    return [each for kind in kinds for each in kind(account)]


def _tokens(account: Account) -> Iterator[Leftover]:
    made = Token.objects.filter(made_by=account, revoked_at=None).exclude(account=account)
    for token in made.select_related("account").order_by("id"):
        used = f"Last used about {words.age(token.last_used_at)}" if token.last_used_at else "Not used yet"
        yield Leftover(
            key=f"token-{token.id}",
            offer=f"Cancel the token “{token.label}” for {token.account.name}",
            detail=f"{account.name} made it, and may have a copy. Whatever uses it will need a new one. {used}.",
            end=partial(accounts.revoke_token, token_id=token.id),
        )


def _channels(account: Account) -> Iterator[Leftover]:
    for channel in channels.tied_to(account):
        settings = settings_of(channel)
        detail = f"It tells {settings.recipient()} {settings.way()}."
        if account.id in (channel.made_by_id, channel.changed_by_id):
            detail += f" {account.name} {'added' if channel.made_by_id == account.id else 'changed'} it."
        if channel == direct.server():
            detail += " Everyone's password links go through its mail server."
        because = f"It was tied to {account.name}, who was deactivated."
        yield Leftover(
            key=f"channel-{channel.id}",
            offer=f"Switch off the channel “{channel.name}”",
            detail=detail,
            end=partial(channels.switch, channel_id=channel.id, on=False, because=because),
        )


def _mailed_links(account: Account) -> Iterator[Leftover]:
    """Anyone can ask for anyone's link, and whoever runs the mail server can then read it."""
    mailed = passwords.working_links().exclude(Q(made_by=account) | Q(account=account) | Q(account__email=""))
    exposed = {link.account for link in mailed if direct.was_mailed_through(account, at=link.made_at)}
    for other in sorted(exposed, key=lambda each: each.id):
        yield Leftover(
            key=f"link-{other.id}",
            offer=f"Cancel the link that was mailed to {other.name}",
            detail=f"It went through a channel that {account.name} set up, so they may have read it.",
            end=partial(people.cancel_links, account_id=other.id),
        )


def _monitor(account: Account) -> Iterator[Leftover]:
    for monitor in Monitor.objects.filter(set_by=account):
        yield Leftover(
            key="monitor",
            offer=f"Stop calling the monitor at {heartbeat.recipient(monitor)}",
            detail=f"{account.name} set it up, so it may warn only them when Capyweb is down.",
            end=heartbeat.stop,
        )


def _addresses(account: Account) -> Iterator[Leftover]:
    sharing = accounts.with_a_password().filter(email__iexact=account.email).exclude(id=account.id).exclude(email="")
    for other in sharing.order_by("id"):
        yield Leftover(
            key=f"address-{other.id}",
            offer=f"Take {other.email} off the account of {other.name}",
            detail=f"It is also the address of {account.name}, who could have a password link mailed there.",
            end=partial(passwords.set_email, other, email=""),
        )


def _people(account: Account, viewer: Account) -> Iterator[Leftover]:
    for person in people.let_in_by(account).exclude(id__in=[account.id, viewer.id]):
        address = f", {person.email}" if person.email else ""
        yield Leftover(
            key=f"person-{person.id}",
            offer=f"Also deactivate {person.name} ({person.role}{address})",
            detail=(
                f"{account.name} made them a link, and could have used it in their place. "
                "Tick this unless you know who signs in. "
                "It also erases their password, email address and two-step sign-in."
            ),
            end=partial(people.shut_out, account_id=person.id),
            person=person,
        )
