"""Why sending is paused after a restore, and what to check before it is resumed."""

from functools import partial

from django.http import HttpResponse

from ledger import instance
from ledger.models import Operation, State, Task
from ledger.models.operations import BULKY
from ledger.models.tasks import UNFINISHED
from recovery.agent import control, reading
from recovery.agent.forecast import forecasting
from recovery.engine.questions.models import Question
from recovery.web import forecasts, words
from recovery.web.access import Request, page
from recovery.web.rendering import live_page


@page
def restored(request: Request) -> HttpResponse:
    context: dict[str, object] = {}
    if request.user.is_owner and instance.awaited_restore():
        forecast = forecasting.of(partial(control.set_paused, paused=False, by=request.user))
        context = {
            "forecast": forecasts.listing(forecast),
            "extent": forecast.operations and forecasts.extent(forecast),
        }
    with reading.snapshot():
        if restore := instance.awaited_restore():
            unknown = Operation.objects.filter(state=State.UNKNOWN, denied=False, task__status__in=UNFINISHED)
            by_model = Task.objects.filter(status__in=UNFINISHED, unseen_since__isnull=False, plan__isnull=False)
            context |= {
                "restore": restore,
                "unknown": unknown.count(),
                "money": words.total(unknown.exclude(amount="").defer(*BULKY)),
                "questions": Question.objects.filter(closed_at=None).count(),
                "by_model": by_model.count(),
            }
        return live_page(request, "pages/restored.html", context, title="Restored from a backup")
