"""What the pages for destinations and for models share: each is saved under a name, and then tested."""

from django.contrib import messages
from django.http import HttpResponse
from django.urls import reverse

from ledger import inputs
from ledger.errors import Invalid, Rejected
from ledger.inputs import Input, Name
from recovery.connectors.results import Probe
from recovery.web.access import Request
from recovery.web.forms.base import SettingsForm
from recovery.web.rendering import go_to, show_rejection, single_form


class _Named(Input):
    name: Name


def name_in(form: SettingsForm) -> str:
    try:
        return inputs.parse(_Named, {"name": form.cleaned_data["name"]}).name
    except Rejected:
        raise Invalid(
            "must be of ASCII letters, digits, - and _, and start with a letter or digit", field="name"
        ) from None


def show(form: SettingsForm, error: Rejected, prefix: str = "") -> None:
    show_rejection(form, error, {prefix + path: name for path, name in form.fields_by_path().items()})


def page(request: Request, form: SettingsForm, title: str, tab: str, **context: object) -> HttpResponse:
    return single_form(request, form, title, submit="Save and test", back=(reverse(tab), tab.capitalize()), **context)


def saved(request: Request, name: str, found: Probe, tab: str) -> HttpResponse:
    report(request, f"{name} is saved." if found.works else f"{name} is saved, but its test failed.", found)
    return go_to(request, reverse(tab))


def report(request: Request, opening: str, found: Probe) -> None:
    messages.add_message(request, messages.SUCCESS if found.works else messages.ERROR, f"{opening} {found.summary}")
