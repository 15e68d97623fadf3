"""Adding, changing and testing destinations and models."""

from django.conf import settings
from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from ledger import destinations as stored
from ledger import inputs
from ledger.errors import Invalid, Rejected
from ledger.inputs import Input, Name
from ledger.models import Destination
from recovery import destinations
from recovery.agent.dialogue import endpoints, probing
from recovery.agent.dialogue.models import Endpoint
from recovery.connectors.results import Probe
from recovery.web.access import Request, action, owner_form, page
from recovery.web.forms.base import SettingsForm, origin
from recovery.web.forms.destinations import FORMS
from recovery.web.forms.endpoints import EndpointForm
from recovery.web.rendering import form_page, go_to, show_rejection, single_form


class _Named(Input):
    name: Name


@page
def settings_home(request: Request) -> HttpResponse:
    return redirect("destinations" if request.user.is_owner else "health")


@owner_form
def destination_list(request: Request) -> HttpResponse:
    listed = []
    for destination in Destination.objects.order_by("name"):
        version, connector = destinations.current(destination)
        form = FORMS[destination.kind]
        address = form.address(stored.unseal_config(version.sealed_config))
        shown = {"name": destination.name, "noun": form.noun, "address": address, "traits": connector.traits}
        listed.append(shown | {"hook": _hook(request, destination) if connector.traits.has_webhooks else ""})
    kinds = [{"kind": kind, "noun": form.noun, "about": form.about} for kind, form in FORMS.items()]
    return form_page(request, "settings/destinations.html", {"listed": listed, "kinds": kinds}, title="Destinations")


@owner_form
def add_destination(request: Request, kind: str) -> HttpResponse:
    if kind not in FORMS:
        raise Http404
    form = FORMS[kind](request.POST or None)
    if form.is_valid():
        try:
            made = destinations.create(name=_name(form), kind=kind, config=form.settings(), by=request.user)
        except Rejected as error:
            _show(form, error, "config.")
        else:
            return _saved(request, made.destination.name, destinations.probe(made.destination), "destinations")
    return _form(request, form, f"Connect a {form.noun}", "destinations")


@owner_form
def change_destination(request: Request, name: str) -> HttpResponse:
    destination = Destination.objects.get(name=name)
    before = stored.unseal_config(stored.current_version(destination).sealed_config)
    form = FORMS[destination.kind](request.POST or None, stored=before)
    if form.is_valid():
        try:
            destinations.configure(destination, config=form.settings(), by=request.user)
        except Rejected as error:
            _show(form, error, "config.")
        else:
            return _saved(request, name, destinations.probe(destination), "destinations")
    return _form(request, form, f"Change {name}", "destinations")


@action
def test_destination(request: Request, name: str) -> HttpResponse:
    _report(request, f"{name}:", destinations.probe(Destination.objects.get(name=name)))
    return redirect("destinations")


@owner_form
def model_list(request: Request) -> HttpResponse:
    listed = []
    for endpoint in Endpoint.objects.order_by("name"):
        version = endpoints.current(endpoint.id)
        listed.append(
            {"name": endpoint.name, "host": origin(endpoints.access_to(version).base_url)[-1], **version.settings}
        )
    return form_page(request, "settings/models.html", {"listed": listed}, title="Models")


@owner_form
def add_model(request: Request) -> HttpResponse:
    form = EndpointForm(request.POST or None)
    if form.is_valid():
        try:
            config = inputs.parse(endpoints.Config, form.settings())
            version = endpoints.create(name=_name(form), config=config, by=request.user)
        except Rejected as error:
            _show(form, error)
        else:
            return _saved(request, version.endpoint.name, probing.probe(version), "models")
    return _form(request, form, "Add a model", "models")


@owner_form
def change_model(request: Request, name: str) -> HttpResponse:
    endpoint = Endpoint.objects.get(name=name)
    version = endpoints.current(endpoint.id)
    form = EndpointForm(request.POST or None, stored=version.settings | endpoints.access_to(version).model_dump())
    if form.is_valid():
        try:
            version = endpoints.configure(
                endpoint, config=inputs.parse(endpoints.Config, form.settings()), by=request.user
            )
        except Rejected as error:
            _show(form, error)
        else:
            return _saved(request, name, probing.probe(version), "models")
    return _form(request, form, f"Change {name}", "models")


@action
def test_model(request: Request, name: str) -> HttpResponse:
    _report(request, f"{name}:", probing.probe(endpoints.current(Endpoint.objects.get(name=name).id)))
    return redirect("models")


def _hook(request: Request, destination: Destination) -> str:
    path = reverse("hook", args=[destination.name])
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)


def _name(form: SettingsForm) -> str:
    try:
        return inputs.parse(_Named, {"name": form.cleaned_data["name"]}).name
    except Rejected:
        raise Invalid(
            "must be of ASCII letters, digits, - and _, and start with a letter or digit", field="name"
        ) from None


def _show(form: SettingsForm, error: Rejected, prefix: str = "") -> None:
    show_rejection(form, error, {prefix + path: name for name, path in form.paths.items()})


def _form(request: Request, form: SettingsForm, title: str, tab: str) -> HttpResponse:
    return single_form(request, form, title, submit="Save and test", back=(reverse(tab), tab.capitalize()))


def _saved(request: Request, name: str, found: Probe, tab: str) -> HttpResponse:
    _report(request, f"{name} is saved." if found.works else f"{name} is saved, but its test failed.", found)
    return go_to(request, reverse(tab))


def _report(request: Request, opening: str, found: Probe) -> None:
    messages.add_message(request, messages.SUCCESS if found.works else messages.ERROR, f"{opening} {found.summary}")
