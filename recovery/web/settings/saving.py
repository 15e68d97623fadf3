"""What the forms for destinations and for models share: each is saved under a name, and then tested."""

import re

from django.contrib import messages
from django.http import HttpResponse
from django.urls import reverse

from ledger.errors import Rejected
from ledger.models.services import Service
from ledger.wording import isolated
from recovery.connectors.results import Probe
from recovery.web.access import Request
from recovery.web.forms.base import SettingsForm
from recovery.web.rendering import go_to, show_rejection, single_form

_SETTING = re.compile(r"(?<![\w.{])[a-z]+(?:_[a-z]+)+(?![\w}])|\busername\b")


def show(form: SettingsForm, error: Rejected, prefix: str = "") -> None:
    """Where the message names another setting as the API does, it names that setting's field instead."""
    by_path = form.fields_by_path()

    def labelled(found: re.Match[str]) -> str:
        return f"“{form[by_path[found[0]]].label}”" if by_path.get(found[0]) in form.fields else found[0]

    error.message = _SETTING.sub(labelled, error.message)
    show_rejection(form, error, {prefix + path: name for path, name in by_path.items()} | {"display_name": "name"})


def page(request: Request, form: SettingsForm, title: str, tab: str, **context: object) -> HttpResponse:
    return single_form(request, form, title, submit="Save and test", back=(reverse(tab), tab.capitalize()), **context)


def saved(request: Request, service: Service, found: Probe) -> HttpResponse:
    _report(request, service, " is saved." if found.works else " is saved, but its test failed.", found)
    return go_to(request, reverse(f"{service.noun}s"))


def tested(request: Request, service: Service, found: Probe) -> HttpResponse:
    _report(request, service, " passed its test." if found.works else " failed its test.", found)
    return go_to(request, reverse(f"{service.noun}s"))


def _report(request: Request, service: Service, how: str, found: Probe) -> None:
    level = messages.SUCCESS if found.works else messages.ERROR
    messages.add_message(request, level, f"{isolated(service.label)}{how} {found.summary}")
