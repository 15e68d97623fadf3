"""What the reply to a JSON-RPC request proves."""

from typing import Any

from recovery.connectors.http import replies
from recovery.connectors.http.exchange import Reply
from recovery.connectors.http.records import read_json
from recovery.connectors.mcp.streams import Awaited
from recovery.connectors.results import MAX_BODY_BYTES, Answered, NotSent, SendResult, Unknown

NO_SUCH_METHOD, _INVALID_PARAMS, UNSUPPORTED_VERSION = -32601, -32602, -32022
# With a 4xx, these say that the request reached no tool. A tool can raise any other after its work, or pass it on.
_BEFORE_ANY_TOOL = (-32700, -32020, UNSUPPORTED_VERSION)


class Failed(Exception):
    """A request got no result. The message is a clause, such as "time ran out"."""

    def __init__(
        self,
        cause: str,
        proves: SendResult | None = None,
        *,
        body: bytes = b"",
        status: int = 0,
        error: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(cause)
        self.proves = proves or Unknown(f"It went out, but {cause}.", body)
        """About a call that changes something, if this was its first request."""
        self.status = status
        """0 unless a whole reply arrived."""
        self.error = error or {}

    @property
    def rejects_arguments(self) -> bool:
        """Which some servers report in this way, and others as a result with `isError`."""
        return self.error.get("code") == _INVALID_PARAMS


class Unusable(Exception):
    """The tool has not been called, and cannot be just now. The message is a sentence for the founder."""

    def __init__(self, why: NotSent) -> None:
        super().__init__(why.summary)
        self.why = why


def result_of(reply: Reply, awaited: Awaited) -> dict[str, Any]:
    """Raises `Failed` if it holds none."""
    status, body, is_success = reply.status, reply.body, 200 <= reply.status < 300
    if reply.too_large:
        raise Failed(f"the answer is larger than the {MAX_BODY_BYTES // 2**20} MiB that Capyweb reads", body=body)
    match message := read_json(body):
        case {"result": dict(result)} if is_success and awaited.is_response(message):
            return result
        case {"error": {"code": int(code)} as error}:
            may_have_run = is_success or (status in (400, 404) and code not in _BEFORE_ANY_TOOL)
            proves = None if may_have_run else replies.judge_failure(reply)
            raise Failed(f"the server answered with the error {code}", proves, body=body, status=status, error=error)
        case _ if not is_success:
            raise Failed(f"the server answered {reply}", replies.judge_failure(reply), status=status)
        case _:
            raise Failed("the answer broke off", body=body) if reply.broken else not_mcp(body)


def not_mcp(body: bytes = b"") -> Failed:
    return Failed("the answer is not one that MCP allows", body=body, status=200)


def before_any_call(failure: Failed) -> NotSent:
    """For a request that only led up to the call. However it ended, the tool has not run."""
    proves, status = failure.proves, failure.status
    if isinstance(proves, NotSent):
        return NotSent(proves.summary, proves.body, needs_person=proves.needs_person, retry_after=proves.retry_after)
    if 300 <= status < 400:
        advice = " Give the address that it leads to, since Capyweb follows no redirect."
    elif status == 403:
        advice = " Check its key."
    elif isinstance(proves, Answered) or (status == 200 and not failure.error):
        advice = " Check that the address is an MCP server's. That often ends in /mcp."
    else:
        advice = ""
    return NotSent(
        f"Its tools could not be listed: {failure}.{advice}", proves.body[:10_000], needs_person=bool(advice)
    )
