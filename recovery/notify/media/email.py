from typing import Annotated, Literal
from urllib.parse import quote

from pydantic import AfterValidator, ValidationInfo, field_validator

from recovery.connectors.fields import Host, Port
from recovery.notify.media import through_apprise
from recovery.notify.media.base import Failure, Message, Settings
from recovery.notify.values import MailAddress, matching

_MODES = {"starttls": ("starttls", 587), "tls": ("ssl", 465), "none": ("insecure", 25)}
_Login = Annotated[str, AfterValidator(matching(r"[ -~]{0,500}", "have only ASCII letters, digits and punctuation"))]


class Email(Settings):
    to: MailAddress
    sender: MailAddress
    host: Host
    port: Port | None = None
    security: Literal["starttls", "tls", "none"]
    username: _Login = ""
    password: _Login = ""

    @field_validator("password")
    @classmethod
    def _goes_with_the_name(cls, password: str, known: ValidationInfo) -> str:
        if bool(password) != bool(known.data.get("username")):
            raise ValueError("must be given together with a user name, or both left empty")
        return password

    def recipient(self) -> str:
        return self.to

    def way(self) -> str:
        return f"by email, through {self.host}"

    def send(self, message: Message) -> Failure | None:
        mode, usual_port = _MODES[self.security]
        login = f"{quote(self.username, safe='')}:{quote(self.password, safe='')}@" if self.username else ""
        host = f"[{self.host}]" if ":" in self.host else self.host
        options = {
            "smtp": self.host,  # or Apprise would guess a provider's server from the user name
            "mode": mode,
            "from": f"Capyweb <{self.sender}>",
            "format": "text",
            "+Auto-Submitted": "auto-generated",
        }
        url = f"mailto://{login}{host}:{self.port or usual_port}"
        return through_apprise.send(url, options, title=message.title, body=message.body, mail_to=self.to)
