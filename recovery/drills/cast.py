"""Who plays the routine model and the rescuer: the script, or real models that a file names."""

from typing import Any, Literal

import httpx2
from pydantic import BaseModel, ConfigDict, Field, HttpUrl, SecretStr, field_validator

from recovery.drills import report
from recovery.drills.scripted import Json, Policy, Reply, error

_CONTEXT_TOKENS = 8192  # the task needs no more, and a larger window would take too many refusals to compact


class _Strict(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class Player(_Strict):
    model: str = Field(min_length=1)
    base_url: HttpUrl | None
    api_key: SecretStr | None = None
    timeout_seconds: int = Field(default=600, ge=1, le=3600)
    stream: bool = True
    parameters: dict[str, Any] = {}
    price: dict[str, Any] | None = None

    @field_validator("api_key")
    @classmethod
    def _fits_a_header(cls, key: SecretStr | None) -> SecretStr | None:
        """Or each request would fail in the relay, and look like a fault of the model's server."""
        if key and not all("!" <= character <= "~" for character in key.get_secret_value()):
            raise ValueError("a key is ASCII, with no space or line break")
        return key

    @property
    def settings(self) -> Json:
        shown = self.model_dump(include={"model", "timeout_seconds", "stream", "parameters"})
        return shown | {"context_tokens": _CONTEXT_TOKENS}

    @property
    def policy(self) -> Policy:
        return self._relay if self.base_url else report.script

    def _relay(self, request: Json) -> Reply:
        """The drill stands between the instance and a real model, to see each prompt and to break a reply.

        So the key never enters the instance, whose log and receipts are kept.
        """
        url = f"{str(self.base_url).rstrip('/')}/chat/completions"
        headers = {"Authorization": f"Bearer {self.api_key.get_secret_value()}"} if self.api_key else {}
        try:
            answer = httpx2.post(url, json=request, headers=headers, timeout=self.timeout_seconds, trust_env=False)
        except httpx2.HTTPError:
            return error(502, "The model's server did not answer.")
        kept = {name: answer.headers[name] for name in ("Content-Type", "Retry-After") if name in answer.headers}
        return Reply(status=answer.status_code, headers=kept, body=answer.content)


class RealPlayer(Player):
    base_url: HttpUrl


class Cast(_Strict):
    format: Literal[1]
    task_class: str = "drill"
    routine: Player
    rescuer: Player | None = None

    @property
    def players(self) -> dict[str, Player]:
        return {"routine": self.routine, "rescuer": self.rescuer or self.routine}

    @property
    def is_scripted(self) -> bool:
        return self.routine.base_url is None

    @property
    def currency(self) -> str:
        return str((self.routine.price or {}).get("currency", "USD"))


class RealCast(Cast):
    """The file of `--models`."""

    routine: RealPlayer
    rescuer: RealPlayer | None = None


SCRIPTED = Cast(
    format=1,
    task_class="scripted-drill",
    routine=Player(model="scripted", base_url=None, price={"currency": "USD", "input": "0", "output": "0"}),
)
