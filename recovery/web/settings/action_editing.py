"""Changing or removing one named action of a web service."""

from collections.abc import Mapping
from typing import Any

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from ledger import exact_json, vault
from ledger.errors import Rejected
from ledger.models import Destination
from ledger.wording import spoken
from recovery.agent.forecast import forecasting
from recovery.web import forecasts
from recovery.web.access import Request, action, owner_form
from recovery.web.forms.named_action import ActionForm
from recovery.web.forms.proof import LOOKUP
from recovery.web.forms.sample import TRIAL
from recovery.web.rendering import form_page, go_to
from recovery.web.settings import lookup_trial, named_actions, saving

_TRY_FIRST = "Not saved yet. Capyweb relies on a lookup only once it has worked, so press “Try this lookup” first."
_WITH_AN_ANSWER = "Give it a sample answer, with the id of a record that the service has."


@owner_form
def change(request: Request, name: str, action_name: str) -> HttpResponse:
    destination, config = _holding(name, action_name)
    own = config["actions"][action_name]
    form = ActionForm(request.POST or None, config=config, action=action_name)
    suggestion = {} if form.stored.get("lookup") else named_actions.suggestions(destination, config).get(action_name)
    if suggestion and "suggested" in request.GET:
        form.suggest(suggestion)
    tried = None
    if form.is_trial:
        tried = lookup_trial.run(form)
        if tried:
            is_sound = all(each.has_worked for each in tried)
            form.put_back("tried", _lookup_digest(config, form.own_settings()) if is_sound else "")
    elif form.is_valid() and _save(request, form, destination, config, action_name):
        messages.success(request, f"“{form.cleaned_data['title'] or spoken(action_name).capitalize()}” is saved.")
        return go_to(request, reverse("destination", args=[name]))
    title = own.get("title") or spoken(action_name).capitalize()
    context = {"form": form, "tried": tried, "title": title, "destination": destination, "name": action_name}
    context |= {"path": (own.get("path") or "").partition("?")[0].replace("{arguments.", "{")}
    context |= {"has_suggestion": bool(suggestion), "is_suggested": bool(suggestion) and "suggested" in request.GET}
    return form_page(request, "settings/action.html", context, title=title)


@action
def remove(request: Request, name: str, action_name: str) -> HttpResponse:
    destination, config = _holding(name, action_name)
    rest = {each: own for each, own in config["actions"].items() if each != action_name}
    what = f"“{destination.titles.get(action_name) or spoken(action_name).capitalize()}”"
    if not rest:
        messages.error(
            request, f"{what} is its only action, so it stays. Add another first, or archive the destination."
        )
        return redirect("destination", name)
    try:
        saving.configure(request, destination, config | {"actions": rest})
    except forecasting.Unannounced as error:
        return forecasts.ask_first(request, error.forecast, title=f"Remove {what}?", submit="Remove it")
    messages.success(request, f"{what} is removed.")
    return redirect("destination", name)


def _holding(name: str, action_name: str) -> tuple[Destination, dict[str, Any]]:
    destination, config = named_actions.editable(name)
    if action_name not in config["actions"]:
        raise Http404
    return destination, config


def _save(request: Request, form: ActionForm, destination: Destination, config: dict[str, Any], name: str) -> bool:
    """False if it is not saved, and the form then says why."""
    own = form.own_settings()
    trusted = form.cleaned_data["tried"], _lookup_digest(config, config["actions"][name])
    try:
        lookup = None if own.get("reads") else form.connector().config.lookup
    except Rejected as error:
        saving.show(form, error)
        return False
    if lookup and _lookup_digest(config, own) not in trusted:
        form.unfolded += (LOOKUP, TRIAL)
        form.add_error(None, f"{_TRY_FIRST} {_WITH_AN_ANSWER}" if lookup.needs_answer else _TRY_FIRST)
        return False
    try:
        saving.configure(request, destination, config | {"actions": config["actions"] | {name: own}})
    except forecasting.Unannounced as error:
        form.ask_again(forecasts.sentence(error.forecast), error.forecast.digest)
    except Rejected as error:
        saving.show(form, error, f"config.actions.{name}.")
    return not form.errors


def _lookup_digest(config: Mapping[str, Any], own: Mapping[str, Any]) -> str:
    """Stands for what a trial has tried. It is keyed, so only a trial can have put it into the form."""
    tried = [own.get(name, config.get(name)) for name in ("url", "lookup", "marker", "reference_field")]
    return vault.fingerprint(exact_json.digest(tried))
