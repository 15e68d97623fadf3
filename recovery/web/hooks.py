"""Where destinations send their webhooks. A signature stands in for signing in."""

from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST

from ledger.errors import Invalid
from recovery.api.problems import problem
from recovery.connectors.base import Unsigned
from recovery.engine.reconcile import webhooks

MAX_BYTES = 1024 * 1024


@csrf_exempt
@require_POST
def receive(request: HttpRequest, name: str) -> HttpResponse:
    body = request.read(MAX_BYTES + 1)
    if len(body) > MAX_BYTES:
        return problem(413, f"body: is larger than {MAX_BYTES} bytes", field="body")
    try:
        webhooks.receive(
            destination=name, headers={key.lower(): value for key, value in request.headers.items()}, body=body
        )
    except Unsigned:  # one answer for all, so that a stranger learns no destination's name
        return problem(401, "It was not signed in the last five minutes with the webhook secret of this destination.")
    except Invalid as error:
        return problem(422, f"body: {error.message}", field="body")
    return HttpResponse(status=204)
