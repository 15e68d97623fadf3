from typing import Any

from channels.db import database_sync_to_async
from channels.generic.websocket import AsyncWebsocketConsumer
from django.conf import settings
from django.contrib.auth import get_user
from django.contrib.sessions.backends.db import SessionStore
from django.db import InterfaceError, OperationalError
from django.http import HttpRequest

from recovery.runtime import live
from recovery.web.access import may_see_pages
from recovery.web.accounts import origins

# htmx connects again after this code. That succeeds if the browser has a newer session, or the database is back.
_TRY_AGAIN_LATER = 1013


class Changes(AsyncWebsocketConsumer):
    """Says "changed" to a signed-in page, which then asks over HTTP, where its viewer is checked again."""

    async def connect(self) -> None:
        headers = {name: value.decode("latin-1") for name, value in self.scope["headers"]}
        if origins.is_ours(headers.get(b"origin", ""), host=headers.get(b"host", "")) and await self._is_signed_in():
            await self.channel_layer.group_add(live.GROUP, self.channel_name)
            await self.accept()
        else:
            await self.close()

    async def disconnect(self, code: int) -> None:
        await self.channel_layer.group_discard(live.GROUP, self.channel_name)

    async def changed(self, message: dict[str, Any]) -> None:
        if await self._is_signed_in():
            await self.send("changed")
        else:
            await self.channel_layer.group_discard(live.GROUP, self.channel_name)
            await self.close(_TRY_AGAIN_LATER)

    @database_sync_to_async
    def _is_signed_in(self) -> bool:
        """Reads the session afresh, because a socket outlives a sign-out, a new password and a deactivation."""
        request = HttpRequest()
        request.session = SessionStore(self.scope["cookies"].get(settings.SESSION_COOKIE_NAME))
        try:
            return may_see_pages(get_user(request))
        except (InterfaceError, OperationalError):
            return False
