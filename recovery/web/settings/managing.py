"""The page on which a destination or a model is renamed, switched off or on, and archived."""

from collections.abc import Callable

from django.contrib import messages
from django.http import Http404, HttpResponse
from django.shortcuts import redirect
from django.urls import reverse

from ledger.models.services import Availability, Service
from ledger.wording import isolated
from recovery.agent.forecast import forecasting
from recovery.web import forecasts
from recovery.web.access import Request
from recovery.web.forms.naming import RenameForm
from recovery.web.rendering import form_page, go_to

_SWITCH_ON = "Switch it on"
_DONE = {Availability.ON: "is on.", Availability.OFF: "is switched off.", Availability.ARCHIVED: "is archived."}


def page(
    request: Request, service: Service, form: RenameForm, set_status: Callable[..., None], **context: object
) -> HttpResponse:
    urls = {each: reverse(f"switch-{service.noun}", args=[service.name, each]) for each in Availability.values}
    context |= {"service": service, "form": form, "switch": urls}
    if service.status == Availability.OFF:
        forecast = forecasting.of(_change(request, service, Availability.ON, set_status))
        label = f"{_SWITCH_ON}: {forecasts.extent(forecast)}" if forecast.operations else _SWITCH_ON
        context |= {"if_switched_on": forecasts.listing(forecast), "switch_on": label}
    return form_page(request, f"settings/{service.noun}.html", context, title=service.label)


def renamed(request: Request, service: Service) -> HttpResponse:
    messages.success(request, "Saved.")
    return go_to(request, reverse(service.noun, args=[service.name]))


def switch(request: Request, service: Service, status: str, set_status: Callable[..., None]) -> HttpResponse:
    if status not in Availability.values:
        raise Http404
    change = _change(request, service, Availability(status), set_status)
    try:
        if status == Availability.ON:
            forecasting.carry_out(change, shown=forecasts.shown(request))
        else:
            change()
    except forecasting.Unannounced as error:
        return forecasts.ask_first(request, error.forecast, title=f"Switch {service.label} on?", submit=_SWITCH_ON)
    messages.success(request, f"{isolated(service.label)} {_DONE[Availability(status)]}")
    return redirect(service.noun, service.name)


def _change(
    request: Request, service: Service, status: Availability, set_status: Callable[..., None]
) -> Callable[[], None]:
    """It reads the row afresh, since a forecast's changes to an instance would outlast their rollback."""
    return lambda: set_status(type(service)._default_manager.get(pk=service.pk), status, by=request.user)
