from django.db import InterfaceError, OperationalError
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin


class DatabaseAway(MiddlewareMixin):
    """Explains an outage, in a page that needs no database."""

    # Django then runs all that comes before it in one thread. Otherwise each hook would be a trip from the event loop.
    async_capable = False

    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, InterfaceError | OperationalError):
            return HttpResponse(render_to_string("503.html"), status=503, headers={"Retry-After": "5"})
        return None
