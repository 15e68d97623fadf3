from typing import Annotated
from urllib.parse import quote

from pydantic import AfterValidator

from recovery.notify.media import through_apprise
from recovery.notify.media.base import Failure, Message, Settings
from recovery.notify.values import matching

_is_token = matching(r"[0-9]{1,20}:[A-Za-z0-9_-]{1,100}", "look like 123456789:AAE…")
_is_chat = matching(r"-?[0-9]{1,20}|@[A-Za-z][A-Za-z0-9_]{1,63}", "be a number, or a public channel's @name")


class Telegram(Settings):
    token: Annotated[str, AfterValidator(_is_token)]
    chat: Annotated[str, AfterValidator(_is_chat)]

    def recipient(self) -> str:
        return self.chat if self.chat.startswith("@") else f"chat {self.chat}"

    def way(self) -> str:
        return "on Telegram"

    def send(self, message: Message) -> Failure | None:
        url = f"tgram://{self.token}/{quote(self.chat)}"
        return through_apprise.send(url, {"detect": "no", "preview": "no"}, title=message.title, body=message.body)
