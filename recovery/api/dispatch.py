from collections.abc import Callable
from functools import lru_cache

from django.http import HttpRequest, HttpResponse
from django.urls import resolve

Handler = Callable[[HttpRequest], HttpResponse]

_resolve = lru_cache(maxsize=128)(resolve)


def middleware(get_response: Handler) -> Handler:
    """Hands a request for the API straight to its route. The middleware after this one is for sessions and forms."""

    def respond(request: HttpRequest) -> HttpResponse:
        if not request.path_info.startswith("/api/v1/"):
            return get_response(request)
        match = request.resolver_match = _resolve(request.path_info)
        return match.func(request, **match.kwargs)  # type: ignore[no-any-return]

    return respond
