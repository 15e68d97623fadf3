"""What an owner, or whoever runs the command line, does to someone else's account."""

from django.contrib.auth.hashers import UNUSABLE_PASSWORD_PREFIX
from django.db import transaction
from django.db.models import Q, QuerySet

from ledger import accounts, events
from ledger.access import passwords, second_factor
from ledger.access.passwords import Link
from ledger.errors import Conflict, Forbidden, Invalid
from ledger.models import Account, PasswordLink


def named(name: str) -> Account:
    if account := accounts.called(name, Account.objects.all()):
        return account
    raise Invalid(f"There is no account named {name!r}.", field="name")


@transaction.atomic
def invite(*, name: str, role: str, email: str, by: Account) -> Link:
    accounts.lock_as_owner(by)
    if Account.objects.filter(name=Account.normalize_username(name)).exists():
        raise Conflict(
            "someone has this name. Choose another, or make that person a new link from the list", field="name"
        )
    account = accounts.lock(accounts.ensure(name, role, by=by).id)
    account.email = email
    account.save(update_fields=["email"])
    return passwords.new_link(account, by=by)


@transaction.atomic
def new_link(*, account_id: int, by: Account) -> Link:
    return passwords.new_link(_someone_else(account_id, by), by=by)


@transaction.atomic
def switch_off_second_factor(*, account_id: int, by: Account) -> None:
    second_factor.turn_off(_someone_else(account_id, by), by=by)


@transaction.atomic
def cancel_links(*, account_id: int, by: Account) -> None:
    """An owner may also cancel a link that someone has made for the owner's own account."""
    accounts.lock_as_owner(by)
    _take_back(accounts.lock(account_id), by)


def let_in_by(maker: Account) -> QuerySet[Account]:
    """Those whom this person invited, or who used a link of theirs. Whoever makes a link can also use it."""
    links = PasswordLink.objects.filter(Q(is_invitation=True) | Q(used=True), made_by=maker)
    return accounts.with_a_password().filter(id__in=links.values("account")).order_by("id")


@transaction.atomic
def deactivate(*, account_id: int, by: Account) -> None:
    """Ends its sessions, its tokens, the links to it and the links that it made. Reactivating brings none back."""
    account = _someone_else(account_id, by)
    if not account.is_active:
        return
    if list(accounts.owners_who_can_sign_in()) == [account]:
        raise Conflict(f"{account.name} is the last owner who can sign in.")
    account.is_active = False
    account.session_number += 1
    account.save(update_fields=["is_active", "session_number"])
    passwords.end_links(account)
    events.record("account.deactivated", by=by, account=account.name)
    for token in account.tokens.filter(revoked_at=None).order_by("id"):
        accounts.revoke_token(token_id=token.id, by=by)
    for other in _open_to(account).select_for_update(no_key=True):
        _take_back(other, by)


@transaction.atomic
def shut_out(*, account_id: int, by: Account) -> None:
    """For an account that may be in the wrong hands. Once it is reactivated, only an owner's new link opens it."""
    deactivate(account_id=account_id, by=by)
    account = accounts.lock(account_id)
    account.set_unusable_password()
    account.save(update_fields=["password"])
    events.record("account.password_removed", by=by, account=account.name)
    passwords.set_email(account, email="", by=by)
    second_factor.turn_off(account, by=by)


@transaction.atomic
def reactivate(*, account_id: int, by: Account) -> None:
    account = _someone_else(account_id, by)
    if not account.is_active:
        account.is_active = True
        account.save(update_fields=["is_active"])
        events.record("account.reactivated", by=by, account=account.name)


@transaction.atomic
def rescue(*, account_id: int, clear_second_factor: bool) -> Link:
    """The command line's way back in, for someone whom no other owner can help."""
    account = accounts.lock(account_id)
    link = passwords.new_link(account, by=None)
    second_factor.end_wait(account)
    if clear_second_factor:
        second_factor.turn_off(account, by=None)
    return link


def _open_to(maker: Account) -> QuerySet[Account]:
    """The accounts that this person could still get into, by a link of theirs or an address that they gave."""
    made = PasswordLink.objects.filter(made_by=maker)
    invited = Account.objects.filter(id__in=made.values("account"), password__startswith=UNUSABLE_PASSWORD_PREFIX)
    linked = Account.objects.filter(id__in=made.filter(ended=False).values("account"))
    return (linked | invited.exclude(email="")).order_by("id")


def _take_back(account: Account, by: Account) -> None:
    if passwords.working_links().filter(account=account).exists():
        events.record("account.link_cancelled", by=by, account=account.name)
    passwords.end_links(account)
    if not account.has_usable_password():
        # The inviter chose the address, and "Forgot your password?" would mail a fresh invitation there.
        passwords.set_email(account, email="", by=by)


def _someone_else(account_id: int, by: Account) -> Account:
    """Changes to one's own account take the password, which these would get round."""
    accounts.lock_as_owner(by)
    if account_id == by.id:
        raise Forbidden("You cannot do this to your own account.")
    return accounts.lock(account_id)
