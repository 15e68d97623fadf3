"""Making a destination's actions from its OpenAPI document."""

from collections.abc import Mapping
from datetime import timedelta
from typing import Any
from uuid import UUID

from django.conf import settings
from django.contrib import messages
from django.db import transaction
from django.http import HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from ledger import clock, exact_json, services
from ledger.errors import Invalid, Rejected
from ledger.models import Destination
from recovery.agent.forecast import forecasting
from recovery.connectors.http.connector import HttpConnector
from recovery.connectors.http.openapi import importing
from recovery.connectors.http.openapi.importing import Outline
from recovery.engine import destinations
from recovery.runtime import bounded, runner
from recovery.web import forecasts, words
from recovery.web.access import Request, owner_form
from recovery.web.forms.openapi import TOO_LARGE, ConnectForm, DocumentForm, OperationsForm
from recovery.web.models import ApiDocument
from recovery.web.rendering import form_page, go_to, single_form
from recovery.web.settings import named_actions, saving

_LIMITS = bounded.Limits(seconds=30, megabytes=2048, at_once=1)
_UNUSED_KEPT_FOR = timedelta(days=2)
_ABOUT = (
    "Most services publish a file that describes all that they can do, called openapi.json, swagger.json or the like. "
    "Upload it, and then choose what your agents may use."
)


@owner_form
def upload(request: Request, name: str = "") -> HttpResponse:
    """For a new destination, or with a name for one that is to have more actions."""
    destination = named_actions.editable(name)[0] if name else None
    form = DocumentForm(request.POST, request.FILES) if request.method == "POST" else DocumentForm()
    if int(request.META.get("CONTENT_LENGTH") or 0) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:  # the rest was cut off
        form.errors.clear()
        form.add_error("file", TOO_LARGE)
    elif form.is_valid():
        try:
            document = _keep(form.cleaned_data["file"].read(), destination)
        except Rejected as error:
            form.add_error("file", f"The file {error.message}.")
        except bounded.Exceeded as error:
            form.add_error("file", f"Reading the file needs {error}. If it is YAML, try the same document as JSON.")
        else:
            return go_to(request, reverse("choose-operations", args=[document.id]))
    title = f"Add actions to {destination.label}" if destination else "Connect a web service from its document"
    return single_form(request, form, title, submit="Read the file", back=_back(destination), lead=_ABOUT)


@owner_form
def choose(request: Request, document_id: UUID) -> HttpResponse:
    document = ApiDocument.objects.defer("content").select_related("destination").get(id=document_id)
    outline, destination = Outline.model_validate_json(document.outline), document.destination
    posted = request.POST if request.method == "POST" else None
    if destination and posted and "url" in posted:  # from a page that was opened before the destination was made
        return go_to(request, reverse("destination", args=[destination.name]))
    config = named_actions.editable(destination.name)[1] if destination else {}
    added = set(map(importing.endpoint_of, config.get("actions", {}).values()))
    form = OperationsForm(posted, outline, added=added) if destination else ConnectForm(posted, outline)
    if form.is_valid():
        try:
            if destination:
                saving.configure(request, destination, _with_chosen(config, form, document, destination.name))
                messages.success(request, f"{words.count(len(form.ticked), 'action')} added.")
            else:
                assert isinstance(form, ConnectForm)
                destination = _create(request, form, document)
                saving.report_saved(request, destination, destinations.probe(destination, by=request.user))
        except forecasting.Unannounced as error:
            form.ask_again(forecasts.sentence(error.forecast), error.forecast.digest)
        except Rejected as error:
            _show(form, error)
        else:
            return go_to(request, reverse("destination", args=[destination.name]))
    title = f"Add actions to {destination.label}" if destination else f"Connect {outline.title or 'a web service'}"
    context = {"form": form, "title": title, "document": document, "back": _back(destination)}
    return form_page(request, "settings/operations.html", context, title=title)


@owner_form
def add_actions(request: Request, name: str) -> HttpResponse:
    kept = ApiDocument.objects.filter(destination=named_actions.editable(name)[0]).values_list("id", flat=True).first()
    return redirect("choose-operations", kept) if kept else redirect("upload-document", name)


def _keep(content: bytes, destination: Destination | None) -> ApiDocument:
    """It replaces the destination's earlier document, and changes none of its actions."""
    with runner.waiting():
        outline, plain = bounded.call(_LIMITS, importing.outline, content)
    with transaction.atomic():
        ApiDocument.objects.filter(destination=None, uploaded_at__lt=clock.now() - _UNUSED_KEPT_FOR).delete()
        if destination:
            ApiDocument.objects.filter(destination=destination).delete()
        kept = {"outline": outline.model_dump_json(), "content": plain, "uploaded_at": clock.now()}
        return ApiDocument.objects.create(destination=destination, **kept)


def _create(request: Request, form: ConnectForm, document: ApiDocument) -> Destination:
    label = form.cleaned_data["name"]
    name = services.name_for(Destination, label, fallback="http")
    config = _with_chosen(form.settings(), form, document, name)
    with transaction.atomic():
        made = destinations.create(name=name, display_name=label, kind="http", config=config, by=request.user)
        ApiDocument.objects.filter(id=document.id).update(destination=made.destination)
    return made.destination


def _with_chosen(config: Mapping[str, Any], form: OperationsForm, document: ApiDocument, name: str) -> dict[str, Any]:
    entries, content = [each.entry for each in form.ticked], document.content
    headers = [*config.get("headers", ()), *config.get("secret_headers", ())]
    try:
        with runner.waiting():
            made = bounded.call(_LIMITS, importing.make_actions, content, [each.key for each in entries], headers)
    except bounded.Exceeded as error:
        raise Invalid(f"Making these actions needs {error}. Tick fewer at a time.") from None
    except Invalid as error:
        raise Invalid(f"Untick {error.field}. {error.message}") from None
    # What the destination says of its other actions' fields need not be true of these.
    unrelated = (HttpConnector.writes_only | {"resource_field", "body_field", "encoding"}) & config.keys()
    actions = dict(config.get("actions", {}))
    for entry in entries:
        own = dict.fromkeys(unrelated) | exact_json.loads(exact_json.dumps(made[entry.key]))
        actions[importing.name_for(entry, destination=name, taken=actions)] = own
    return {**config, "actions": actions}


def _show(form: OperationsForm, error: Rejected) -> None:
    if error.field.startswith("config.actions."):
        form.add_error(None, f"An action cannot be made: {str(error).removeprefix('config.actions.')}.")
    else:
        saving.show(form, error, "config.")


def _back(destination: Destination | None) -> tuple[str, str]:
    if destination:
        return reverse("destination", args=[destination.name]), destination.label
    return reverse("destinations"), "Destinations"
