from typing import Annotated

from pydantic import AfterValidator

from recovery.notify.media import through_apprise
from recovery.notify.media.base import Failure, Message, Settings
from recovery.notify.values import matching

_SERVICES = "https://hooks.slack.com/services/"
_is_webhook = matching(r"https://hooks\.slack\.com/services(/[A-Za-z0-9]{1,100}){3}", f"look like {_SERVICES}T…/B…/…")


class Slack(Settings):
    url: Annotated[str, AfterValidator(_is_webhook)]

    def recipient(self) -> str:
        return f"a channel in the workspace {self.url.removeprefix(_SERVICES).partition('/')[0]}"

    def way(self) -> str:
        return "on Slack"

    def send(self, message: Message) -> Failure | None:
        # As text, which Apprise escapes. As Markdown, an agent could write <!channel> or disguise a link.
        return through_apprise.send(
            f"slack://{self.url.removeprefix(_SERVICES)}",
            {"format": "text", "image": "no", "footer": "no"},
            title=message.title,
            body=message.body,
        )
