"""Adding, changing and testing models."""

from django.http import HttpResponse
from django.shortcuts import redirect

from ledger import inputs
from ledger.errors import Rejected
from recovery.agent.dialogue import endpoints, probing
from recovery.agent.dialogue.models import Endpoint
from recovery.web.access import Request, action, owner_form
from recovery.web.forms.base import origin
from recovery.web.forms.endpoints import EndpointForm
from recovery.web.rendering import form_page
from recovery.web.settings import saving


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
            version = endpoints.create(name=saving.name_in(form), config=config, by=request.user)
        except Rejected as error:
            saving.show(form, error)
        else:
            return saving.saved(request, version.endpoint.name, probing.probe(version), "models")
    return saving.page(request, form, "Add a model", "models")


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
            saving.show(form, error)
        else:
            return saving.saved(request, name, probing.probe(version), "models")
    return saving.page(request, form, f"Change {name}", "models")


@action
def test_model(request: Request, name: str) -> HttpResponse:
    saving.report(request, f"{name}:", probing.probe(endpoints.current(Endpoint.objects.get(name=name).id)))
    return redirect("models")
