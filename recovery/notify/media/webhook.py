"""Signed as the Standard Webhooks specification says."""

import base64
import hmac
import json
import secrets
import time

from pydantic import Field

from recovery.notify.media import base
from recovery.notify.media.base import Failure, Message, Settings
from recovery.notify.media.calling import call
from recovery.notify.values import Url, site

_PREFIX = "whsec_"


class Webhook(Settings):
    url: Url
    secret: str = Field(default_factory=lambda: _PREFIX + base64.b64encode(secrets.token_bytes(32)).decode())

    def recipient(self) -> str:
        return f"a program at {site(self.url)}"

    def way(self) -> str:
        return "by webhook"

    def send(self, message: Message) -> Failure | None:
        data = {"title": message.title, "text": message.body, "url": message.link, "items": message.items}
        body = json.dumps({"type": message.topic, "timestamp": message.at.isoformat(), "data": data}).encode()
        name, now = f"msg_{message.id.hex}", str(int(time.time()))
        key = base64.b64decode(self.secret.removeprefix(_PREFIX))
        signature = base64.b64encode(hmac.digest(key, f"{name}.{now}.".encode() + body, "sha256")).decode()
        headers = {"webhook-id": name, "webhook-timestamp": now, "webhook-signature": f"v1,{signature}"}
        return call("POST", self.url, headers, body, seconds=base.DEADLINE_SECONDS)
