"""One request to a model, through the official client. It is never retried or redirected here."""

import asyncio
import json
import os
import re
import ssl
from collections.abc import AsyncGenerator, Callable, Mapping
from contextlib import aclosing
from dataclasses import replace
from typing import Any

import httpx2
import openai

from recovery.agent.dialogue.endpoints import Access
from recovery.agent.dialogue.replies import Assembly, Failure, Reply
from recovery.connectors.http.replies import retry_after
from recovery.connectors.results import MAX_BODY_BYTES
from recovery.connectors.wire import verifying_context

# The client would send these to whichever server it is pointed at. They would belong to some other project.
for _name in [name for name in os.environ if name.startswith("OPENAI_")]:
    del os.environ[_name]

_STILL_WANTED_SECONDS = 1
_MAX_REPLY_BYTES = 2 * MAX_BODY_BYTES
_MAX_STREAM_BYTES = 8 * MAX_BODY_BYTES  # each token comes wrapped in some 300 bytes
_TOO_LONG = re.compile(r"context[ _](length|size|window)|maximum context|too many tokens|prompt is too long", re.I)
_ADVICE = {
    r"insufficient_quota|credit balance": "The account has no credit left.",
    r"not support tools|tool.choice.*requires|tools param": "This model, or its server, is not set up to call tools.",
    r"stream": "It may not support streaming. Turn streaming off in the model's settings.",
    r"model.{0,200}(not found|not exist)|(unknown|invalid) model": "It has no model of that name.",
    r"unsupported (parameter|value)|unrecognized": "Check the model's parameters.",
}


def complete(
    access: Access, request: Mapping[str, Any], *, seconds: float, most_tokens: int, is_wanted: Callable[[], bool]
) -> Reply | Failure:
    """`seconds` covers the whole exchange. `is_wanted` is asked each second, and may use the database."""
    assembly = Assembly()
    # Only a coroutine can be cancelled in mid-read. Its loop runs a second at a time, as Django refuses to work in one.
    with asyncio.Runner() as runner:
        exchange = runner.get_loop().create_task(_exchange(access, request, assembly, seconds, most_tokens))
        while runner.run(asyncio.wait([exchange], timeout=_STILL_WANTED_SECONDS))[1]:
            if not is_wanted():
                return Failure("The reply was no longer wanted.", size=assembly.size)
    if failure := exchange.result():
        return replace(failure, size=assembly.size) if assembly.size else failure
    if not assembly.finish_reason:
        return Failure("The model's reply broke off, or was empty.", size=assembly.size)
    if assembly.finish_reason in ("error", "abort"):
        return Failure("The model's server gave up in the middle of its reply.", size=assembly.size)
    if assembly.finish_reason == "content_filter":
        return Failure("The model's provider withheld the reply.", lasting=True, size=assembly.size)
    return assembly.reply()


async def _exchange(
    access: Access, request: Mapping[str, Any], assembly: Assembly, seconds: float, most_tokens: int
) -> Failure | None:
    http = openai.DefaultAsyncHttpxClient(
        verify=verifying_context(access.ca_certificate),
        follow_redirects=False,
        trust_env=False,
        event_hooks={"response": [_limit_body]},
    )
    client = openai.AsyncOpenAI(
        base_url=access.base_url, api_key=access.api_key or "none", max_retries=0, timeout=None, http_client=http
    )
    try:
        async with asyncio.timeout(seconds), client:
            # Not `chat.completions.create`: its types leave out what other servers add, and it walks every message.
            stream = await client.post(
                "/chat/completions", body=request, cast_to=object, stream=True, stream_cls=openai.AsyncStream[object]
            )
            async with stream:
                await _receive(stream, assembly, most_tokens)
    except TimeoutError:
        return Failure(f"The model did not finish its reply within {seconds:,.0f} s.", size=0)
    except openai.APIStatusError as error:
        return _refusal(error)
    except (openai.APIConnectionError, OSError) as error:
        if _is_bad_certificate(error):
            return Failure("The certificate of the model's server could not be verified.", lasting=True)
        return Failure("The model's server could not be reached, or the connection dropped.")
    except openai.APIError as error:
        too_long = bool(_TOO_LONG.search(error.message))
        return Failure("The model's server reported an error in the middle of its reply.", too_long=too_long)
    except _TooLarge as error:
        return Failure(f"The server's reply is larger than {error}. Check the model's address.")
    except Exception:  # whatever a decoder or the transport makes of a body that is cut or malformed
        return Failure("The server's reply was cut short, or is not a chat completion. Check the model's address.")
    return None


async def _receive(stream: openai.AsyncStream[object], assembly: Assembly, most_tokens: int) -> None:
    """Goes by what the server sends, which need not be what it was asked for."""
    if "event-stream" in stream.response.headers.get("content-type", ""):
        async for chunk in stream:
            before = assembly.size
            assembly.add(chunk)
            if most_tokens < before < assembly.size and not assembly.finish_reason:  # it may repeat itself for ever
                assembly.finish_reason = "length"
                return
        return
    assembly.add(json.loads(await stream.response.aread()))


class _TooLarge(Exception):
    pass


async def _limit_body(response: httpx2.Response) -> None:
    """Counts the body after decompression. The client would read an error, or one line of a stream, of any size."""
    is_stream = response.is_success and "event-stream" in response.headers.get("content-type", "")
    most, unlimited = _MAX_STREAM_BYTES if is_stream else _MAX_REPLY_BYTES, response.aiter_bytes

    async def limited(chunk_size: int | None = None) -> AsyncGenerator[bytes, None]:
        received = 0
        async with aclosing(unlimited(chunk_size)) as parts:
            async for part in parts:
                if (received := received + len(part)) > most:
                    raise _TooLarge(f"{most // 2**20} MiB")
                yield part

    response.aiter_bytes = limited  # type: ignore[method-assign]


def _refusal(error: openai.APIStatusError) -> Failure:
    status, said = error.status_code, error.message[:2000]
    opening = f"The model's server answered {status}."
    if status == 413 or (status != 429 and _TOO_LONG.search(said)):
        return Failure(f"{opening} The prompt is too long for it: lower the model's context length.", too_long=True)
    if status in (401, 403):
        return Failure(f"{opening} Check the model's API key.", lasting=True)
    if (status >= 500 or status in (408, 409, 425, 429)) and "insufficient_quota" not in said:
        return Failure(opening, retry_after=retry_after(error.response.headers))
    advice = (advice for pattern, advice in _ADVICE.items() if re.search(pattern, said, re.IGNORECASE))
    fallback = "Check the model's address." if status in (404, 405) or status < 400 else "Its own log will say why."
    return Failure(f"{opening} {next(advice, fallback)}", lasting=True)


def _is_bad_certificate(error: BaseException | None) -> bool:
    while error and not isinstance(error, ssl.SSLCertVerificationError):
        error = error.__cause__ or error.__context__
    return error is not None
