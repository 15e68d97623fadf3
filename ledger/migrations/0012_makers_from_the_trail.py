"""Reads from the audit trail who made each earlier link and token, and ends the links of those deactivated since."""

from collections import defaultdict
from typing import Any

from django.db import migrations

_USES_LINK = ("account.joined", "account.password_reset")
_SETS_PASSWORD = (*_USES_LINK, "account.set_up", "account.password_changed")
_ENDS_LINKS = (*_SETS_PASSWORD, "account.link_made", "account.email_changed", "account.deactivated")


def find_makers(apps: Any, _schema_editor: object) -> None:
    Account, Event, Link, Token = (
        apps.get_model("ledger", name) for name in ("Account", "Event", "PasswordLink", "Token")
    )
    accounts = {account.name: account for account in Account.objects.all()}
    links: dict[Any, list[Any]] = defaultdict(list)
    has_password, deactivated_at = set(), {}
    for event in Event.objects.filter(name__in=[*_ENDS_LINKS, "account.link_requested", "token.issued"]).order_by("id"):
        account, actor = accounts.get(event.data.get("account", event.actor)), accounts.get(event.actor)
        if account is None:
            continue
        if event.name == "token.issued":
            Token.objects.filter(id=event.data.get("token")).update(made_by=actor)
        if event.name in _ENDS_LINKS:
            for link in (each for each in links[account] if not each.ended):
                link.ended, link.used = True, event.name in _USES_LINK
        if event.name in _SETS_PASSWORD:
            has_password.add(account)
        if event.name == "account.deactivated":
            deactivated_at[account] = event.at
        if event.name in ("account.link_made", "account.link_requested"):
            kind = {"requested": event.name == "account.link_requested", "is_invitation": account not in has_password}
            links[account].append(Link(account=account, made_by=actor, made_at=event.at, **kind))

    for account, of_account in links.items():
        for link in of_account:
            link.ended |= bool(account.last_login and account.last_login > link.made_at)
        orphans = [each for each in of_account if each.made_at < deactivated_at.get(each.made_by, each.made_at)]
        has_makers_address = bool(orphans and account.email and account.password.startswith("!"))
        if has_makers_address or not all(each.ended for each in orphans):
            for link in of_account:
                link.ended = True
            account.link_number += 1
            account.email = "" if has_makers_address else account.email
            account.save(update_fields=["link_number", "email"])
        Link.objects.bulk_create(of_account)


class Migration(migrations.Migration):
    dependencies = [("ledger", "0011_link_makers")]

    operations = [migrations.RunPython(find_makers)]
