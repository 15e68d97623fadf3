from typing import Annotated

from pydantic import AfterValidator

from recovery.connectors.http.urls import UrlTemplate
from recovery.notify.media import through_apprise
from recovery.notify.media.base import Failure, Message, Settings
from recovery.notify.values import Url, matching, site

_is_topic = matching(r"https?://[^/]+/[A-Za-z0-9_-]{1,64}", "be a server and a topic, such as https://ntfy.sh/my-topic")
_is_token = matching(r"[A-Za-z0-9_-]{0,200}", "look like tk_…")


class Ntfy(Settings):
    url: Annotated[Url, AfterValidator(_is_topic)]
    token: Annotated[str, AfterValidator(_is_token)] = ""

    def recipient(self) -> str:
        return f"a topic at {site(self.url)}"  # whoever knows the topic's name can read it

    def way(self) -> str:
        return "with ntfy"

    def send(self, message: Message) -> Failure | None:
        topic = UrlTemplate.parse(self.url)
        scheme = "ntfys" if topic.origin.scheme == "https" else "ntfy"
        options = {"mode": "private", "image": "no", "click": message.link, "token": self.token}
        url = f"{scheme}://{topic.origin.authority}{topic.target}"
        return through_apprise.send(url, options, title=message.title, body=message.body)
