from collections.abc import Awaitable, Callable
from functools import cache

from asgiref.sync import async_to_sync, sync_to_async
from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from servestatic.middleware import ServeStaticMiddleware

Handler = Callable[[HttpRequest], HttpResponseBase]
AsyncHandler = Callable[[HttpRequest], Awaitable[HttpResponseBase]]


def middleware(get_response: Handler) -> Handler:
    """ServeStatic is asynchronous. Left in the chain, it would send every request to the event loop and back."""

    @cache
    def files() -> AsyncHandler:
        serve: AsyncHandler = ServeStaticMiddleware(sync_to_async(get_response))
        return serve

    def respond(request: HttpRequest) -> HttpResponseBase:
        if request.path_info.startswith(settings.STATIC_URL):
            return async_to_sync(files())(request)
        return get_response(request)

    return respond
