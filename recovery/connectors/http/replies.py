"""What the reply to a request proves. Its status is believed only as far as real services bear it out."""

import re
import time
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta
from email.utils import parsedate_to_datetime

from recovery.connectors.base import Request
from recovery.connectors.http.conditions import unmet
from recovery.connectors.http.config import Config
from recovery.connectors.http.exchange import Reply
from recovery.connectors.http.records import read_json, reference_in
from recovery.connectors.results import MAX_BODY_BYTES, Answered, NotSent, SendResult, Unknown
from recovery.connectors.wording import listed

_LONGEST_WAIT = timedelta(days=1)
# The client errors of RFCs 4918, 6585, 7725 and 9110 that say the request was not carried out. The rest prove nothing.
# Timeout middleware sends 408 while the handler runs on, gateways send 424 when the service behind them fails, and
# proxies have codes of their own, such as nginx's 499 and AWS's 460.
_REFUSALS = {400, 402, 403, 404, 405, 406, 409, 410, 411, 412, 413, 414, 415, 416, 417, 422, 423, 426, 428, 431, 451}
# GitHub and Google answer 403 for a rate limit, and do not always add a header.
_RATE_LIMIT = re.compile(rb"rate[ _-]?limit|too many requests|throttl|(quota|daily ?limit)[ _-]?exceeded", re.I)
_REMAINING = ("x-ratelimit-remaining", "x-rate-limit-remaining", "ratelimit-remaining")


def judge(config: Config, reply: Reply, request: Request) -> SendResult:
    if 200 <= reply.status < 300:
        return _if_whole(reply, _by_body(config, reply, request))
    if reply.status == 409 and config.idempotency:
        if request.is_replay:
            return _turned_away(reply, "is still busy with an earlier try")
        return _unknown(reply, "may already be working on it")
    return judge_failure(reply)


def judge_failure(reply: Reply) -> SendResult:
    """For any status but a success."""
    match reply.status:
        case status if 300 <= status < 400:
            return _unknown(reply, "pointed to another address, which does not say whether it acted")
        case 401 | 407:
            return NotSent(
                _said(reply, "did not accept the key or password"), reply.body, needs_person=True, reached=True
            )
        case status if status in (421, 425, 429) or (status == 403 and _is_rate_limit(reply)):
            return _turned_away(reply, "turned it away for now")
        case status if status in _REFUSALS:
            return _if_whole(reply, Answered("refused", _said(reply, "refused it"), reply.body))
        case 408:
            return _unknown(reply, "ran out of time, and may have done it all the same")
        case _:
            return _unknown(reply, "reported a failure, which does not say whether it acted first")


def _if_whole(reply: Reply, result: SendResult) -> SendResult:
    if isinstance(result, Answered) and reply.broken:  # an answer is stored whole or is no answer
        return Unknown(f"The destination began to answer {reply}, but the rest never arrived.", reply.body)
    return result


def _by_body(config: Config, reply: Reply, request: Request) -> SendResult:
    document, scope = read_json(reply.body), config.scope(request)
    lacking = unmet(config.success, document, scope)
    shows_failure = bool(config.failure) and not unmet(config.failure, document, scope)
    if shows_failure and config.success and not lacking:
        return _unknown(reply, "gave an answer that reads both as a success and as a failure")
    if shows_failure:
        return Answered("refused", _said(reply, "said in its answer that it failed"), reply.body)
    if lacking:
        return _unknown(reply, f"gave an answer that does not show success in {listed(lacking)}")
    if reply.too_large and config.failure:
        return _unknown(reply, "gave an answer that is too large to check for a failure")
    if reply.status == 207 and not config.success:
        return _unknown(reply, "gave a result for each part, and some may have failed")
    reference = reference_in(document, config.reference_field)
    if reply.status == 202 and (config.lookup or config.receipts):
        return Answered("pending", _said(reply, "took it, and has yet to carry it out"), reply.body, reference)
    return Answered("applied", _said(reply, "accepted it"), reply.body, reference)


def _is_rate_limit(reply: Reply) -> bool:
    is_spent = any(reply.headers.get(name) == "0" for name in _REMAINING)
    return is_spent or "retry-after" in reply.headers or bool(_RATE_LIMIT.search(reply.body[:4000]))


def _turned_away(reply: Reply, meaning: str) -> NotSent:
    return NotSent(_said(reply, meaning), reply.body, retry_after=retry_after(reply.headers), reached=True)


def _unknown(reply: Reply, meaning: str) -> Unknown:
    return Unknown(_said(reply, meaning), reply.body)


def _said(reply: Reply, meaning: str) -> str:
    cut = f" Only the first {MAX_BODY_BYTES // 2**20} MB of its answer are kept." if reply.too_large else ""
    return f"The destination {meaning} ({reply}).{cut}"


def retry_after(headers: Mapping[str, str]) -> timedelta | None:
    """From Retry-After or, where a rate limit is spent, from the Unix time at which it is reset."""
    value, reset = headers.get("retry-after", ""), headers.get("x-ratelimit-reset", "")
    try:
        if re.fullmatch(r"[0-9]+", value):
            wait = timedelta(seconds=int(value))
        elif not value and headers.get("x-ratelimit-remaining") == "0" and re.fullmatch(r"[0-9]{10}", reset):
            wait = timedelta(seconds=int(reset) - time.time())
        else:
            moment = parsedate_to_datetime(value)
            wait = moment.replace(tzinfo=moment.tzinfo or UTC) - datetime.now(UTC)
    except (ValueError, OverflowError):
        return None
    return min(max(wait, timedelta()), _LONGEST_WAIT)
