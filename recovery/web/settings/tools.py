"""The page on which an owner confirms the tools of an MCP server."""

from datetime import timedelta
from functools import partial
from uuid import UUID

from django.contrib import messages
from django.db.models import QuerySet
from django.http import HttpResponse
from django.shortcuts import redirect

from ledger import clock
from ledger.errors import Rejected
from ledger.models import Destination
from recovery.agent.forecast import forecasting
from recovery.agent.forecast.rehearsal import MOST_VISITS
from recovery.engine import destinations
from recovery.engine.tool_lists import confirming
from recovery.engine.tool_lists.models import ToolList, in_use
from recovery.web import forecasts
from recovery.web.access import Request, owner_form
from recovery.web.forms.tools import ToolsForm
from recovery.web.rendering import form_page, show_rejection

_CHANGED = "Nothing was saved: these tools, or what they may do, have changed since you opened the page. Look again."
_MOST_REHEARSED = MOST_VISITS // 3  # each takes a review, a pass of its task and a send


def of(destination: Destination) -> QuerySet[ToolList]:
    return in_use().filter(name=destination.name).order_by("agent__name")


@owner_form
def confirm_tools(request: Request, list_id: UUID) -> HttpResponse:
    tool_list = ToolList.objects.select_related("agent", "grant").get(id=list_id)
    destination = Destination.objects.filter(name=tool_list.name).first()
    label = destination.label if destination else tool_list.name
    try:
        state = confirming.state_of(tool_list)
    except Rejected as error:
        messages.error(request, error.message)
        return redirect("home")
    if request.POST and request.POST.get("shown") != state.digest:
        messages.warning(request, _CHANGED)
        return redirect("tools", list_id)

    form = ToolsForm(request.POST or None, tool_list, state, request.user)
    if form.is_valid():
        try:
            _confirm(request, tool_list, form, destination)
        except forecasting.Unannounced as error:
            form.ask_again(forecasts.sentence(error.forecast), error.forecast.digest)
        except Rejected as error:
            show_rejection(form, error)
        else:
            messages.success(request, f"The tools of {label} are set up. Nothing needs restarting.")
            return redirect("home")
    tools = form.tools()
    groups = [
        ("These change something", [each for each in tools if not each.reads]),
        ("These only read", [each for each in tools if each.reads]),
    ]
    context = {"form": form, "list": tool_list, "label": label, "groups": groups, "terms": state.terms}
    return form_page(request, "settings/tools.html", context, title=f"Tools of {label}")


def _confirm(request: Request, tool_list: ToolList, form: ToolsForm, destination: Destination | None) -> None:
    """Raises `Unannounced` until the owner has seen what it lets go, such as all that waited to be asked about."""
    given = form.cleaned_data
    save = partial(
        confirming.confirm,
        tool_list.id,
        form.answers(),
        shown=given["shown"],
        holder=tool_list.agent or given.get("holder") or request.user,
        until=clock.now() + timedelta(days=given["days"]) if "days" in given else None,
        by=request.user,
    )
    if destination and (held := list(destinations.waiting_at(destination).values_list("id", flat=True))):
        forecast = forecasting.of(save, watching=held, allowing=held if len(held) > _MOST_REHEARSED else ())
        if forecast.obstacle:
            raise Rejected(forecast.obstacle)
        forecasting.require(forecast, shown=forecasts.shown(request) or None)
    save()
