"""Adding, changing and testing destinations."""

from django.conf import settings
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from ledger import destinations as stored
from ledger.errors import Rejected
from ledger.models import Destination
from recovery.engine import destinations
from recovery.web.access import Request, action, owner_form, page
from recovery.web.forms.destinations import FORMS, HttpForm
from recovery.web.forms.proof import FALLBACK, LOOKUP
from recovery.web.rendering import form_page
from recovery.web.settings import lookup_trial, lost_answers, saving


@page
def settings_home(request: Request) -> HttpResponse:
    return redirect("destinations" if request.user.is_owner else "health")


@owner_form
def destination_list(request: Request) -> HttpResponse:
    listed = []
    for destination in Destination.objects.order_by("name"):
        version, connector = destinations.current(destination)
        form = FORMS[destination.kind]
        config = stored.decrypt_config(version.encrypted_config)
        shown = {
            "name": destination.name,
            "noun": form.noun,
            "address": form.address(config),
            "after_a_lost_answer": lost_answers.what_follows(destination.kind, config, connector.traits),
            "weakness": lost_answers.weakness(destination.kind, config, connector.traits),
        }
        listed.append(shown | {"hook": _hook(request, destination) if connector.traits.has_webhooks else ""})
    kinds = [{"kind": kind, "noun": form.noun, "about": form.about} for kind, form in FORMS.items()]
    return form_page(request, "settings/destinations.html", {"listed": listed, "kinds": kinds}, title="Destinations")


@owner_form
def add_destination(request: Request, kind: str) -> HttpResponse:
    if kind not in FORMS:
        raise Http404
    form = FORMS[kind](request.POST or None)
    tried = None
    if isinstance(form, HttpForm) and form.is_trial:
        tried = lookup_trial.run(form)
    elif form.is_valid():
        try:
            made = destinations.create(name=saving.name_in(form), kind=kind, config=form.settings(), by=request.user)
        except Rejected as error:
            saving.show(form, error, "config.")
        else:
            return saving.saved(
                request, made.destination.name, destinations.probe(made.destination, by=request.user), "destinations"
            )
    return saving.page(request, form, f"Connect a {form.noun}", "destinations", tried=tried)


@owner_form
def change_destination(request: Request, name: str) -> HttpResponse:
    destination = Destination.objects.get(name=name)
    version, connector = destinations.current(destination)
    before = stored.decrypt_config(version.encrypted_config)
    form = FORMS[destination.kind](request.POST or None, stored=before)
    if weakness := lost_answers.weakness(destination.kind, before, connector.traits):
        form.unfolded = (LOOKUP, FALLBACK) if "no_fallback" in form.fields else (LOOKUP,)
    tried = None
    if isinstance(form, HttpForm) and form.is_trial:
        tried = lookup_trial.run(form)
    elif form.is_valid():
        try:
            destinations.configure(destination, config=form.settings(), by=request.user)
        except Rejected as error:
            saving.show(form, error, "config.")
        else:
            return saving.saved(request, name, destinations.probe(destination, by=request.user), "destinations")
    return saving.page(request, form, f"Change {name}", "destinations", tried=tried, warning=weakness)


@action
def test_destination(request: Request, name: str) -> HttpResponse:
    saving.report(request, f"{name}:", destinations.probe(Destination.objects.get(name=name), by=request.user))
    return redirect("destinations")


def _hook(request: Request, destination: Destination) -> str:
    path = reverse("hook", args=[destination.name])
    return settings.PUBLIC_URL + path if settings.PUBLIC_URL else request.build_absolute_uri(path)
