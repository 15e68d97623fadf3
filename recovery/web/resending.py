"""Forms that arrive again: after a double tap, a reply that was lost, or a reload.

Each form carries a random `key`. The first POST with a key is carried out, and a later one is told what became of it.
"""

import hashlib
import json
import time
import uuid
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from functools import wraps
from typing import Any, TypeVar

from django.contrib import messages
from django.db import Error as DatabaseError
from django.http import HttpRequest, HttpResponse, HttpResponseBase
from django.shortcuts import redirect, render
from django.urls import is_valid_path
from django.views.decorators.http import require_POST
from django_htmx.http import HttpResponseClientRedirect
from django_htmx.middleware import HtmxDetails

from ledger import clock, vault
from recovery.runtime import runner
from recovery.web.models import Submission

R = TypeVar("R", bound=HttpResponseBase)

_SLOWEST_ANSWER = timedelta(seconds=90)  # saving a model includes up to a minute for its test
_KEPT_FOR = timedelta(days=30)  # a phone keeps a page open for weeks
_POLL_SECONDS = 0.1

_ALREADY_DONE = "This form was sent twice. It went through, and was carried out only once."
_CHANGES_UNUSED = (
    "This form had already gone through, as you first sent it. Any change that you have made since was not used."
)
_IN_DOUBT = "This form was sent before, and Capyweb was interrupted, so it may have gone through. Check that first."


class FormRequest(HttpRequest):
    htmx: HtmxDetails
    form_key: str
    """For `parts/form_key.html`. A form that comes back with an error keeps its key."""


def once(request: FormRequest, respond: Callable[[], R]) -> R | HttpResponse:
    """Calls `respond`, unless this form has gone through before. A form has gone through if it leads elsewhere."""
    key = request.POST.get("key", "")
    key = key if key.isprintable() and len(key) < 100 else ""
    request.form_key = key or _new_key()
    if not key:
        return respond()
    identity, digest = vault.fingerprint(f"{request.user.pk} {key}"), _digest(request)
    if earlier := _claim(identity, digest):
        return _answer_again(request, earlier, digest)
    claimed = Submission.objects.filter(id=identity)
    try:
        response = respond()
    except Exception:
        with suppress(DatabaseError):  # then the claim runs out by itself
            claimed.update(answer_by=clock.now())
        raise
    if location := response.get("HX-Redirect") or response.get("Location"):
        claimed.update(location=location)
        Submission.objects.filter(answer_by__lt=clock.now() - _KEPT_FOR).delete()
    else:
        claimed.delete()
    return response


def changes_unused(request: FormRequest, location: str) -> HttpResponse:
    """For a form that has gone through, leading to `location`, and may have been changed since."""
    request.form_key = _new_key()
    return _warn(request, _CHANGES_UNUSED, location)


def post_only(view: Callable[..., R]) -> Callable[..., R | HttpResponse]:
    """Like `require_POST`, but a person's GET leads to the page above. A phone makes one when it restores a tab."""
    strict = require_POST(view)

    @wraps(view)
    def guarded(request: HttpRequest, /, *args: Any, **kwargs: Any) -> R | HttpResponse:
        if request.method == "GET" and "text/html" in request.headers.get("Accept", ""):
            return redirect(_page_above(request.path))
        return strict(request, *args, **kwargs)

    return guarded


def _page_above(path: str) -> str:
    while path := path.rpartition("/")[0]:
        if is_valid_path(path):
            return path
    return "/"


def _new_key() -> str:
    return f"page/{uuid.uuid4()}"


def _digest(request: HttpRequest) -> str:
    typed = {name: values for name, values in request.POST.lists() if name != "csrfmiddlewaretoken"}
    files = []
    for name in request.FILES:
        for file in request.FILES.getlist(name):
            content = hashlib.sha256()
            for chunk in file.chunks():
                content.update(chunk)
            file.seek(0)
            files.append([name, file.name, content.hexdigest()])
    return vault.fingerprint(json.dumps([request.path, typed, files], sort_keys=True))


def _claim(identity: str, digest: str) -> Submission | None:
    """None if this POST is the one to carry out. Otherwise the earlier one, once it is answered or overdue."""
    while True:
        now = clock.now()
        claim = {"digest": digest, "answer_by": now + _SLOWEST_ANSWER}
        found, is_new = Submission.objects.get_or_create(id=identity, defaults=claim)
        if is_new:
            return None
        if found.location or found.answer_by <= now:
            return found
        with runner.waiting():
            time.sleep(_POLL_SECONDS)


def _answer_again(request: FormRequest, earlier: Submission, digest: str) -> HttpResponse:
    if not earlier.location:
        Submission.objects.filter(id=earlier.id, answer_by=earlier.answer_by, location="").delete()
        return _warn(request, _IN_DOUBT, _page_above(request.path))
    if earlier.digest != digest:
        return changes_unused(request, earlier.location)
    messages.info(request, _ALREADY_DONE)
    return HttpResponseClientRedirect(earlier.location) if request.htmx else redirect(earlier.location)


def _warn(request: FormRequest, warning: str, location: str) -> HttpResponse:
    """Where htmx posted the form, only a notice is swapped in, so that all that was typed or chosen stays."""
    if not request.htmx:
        messages.warning(request, warning)
        return redirect(location)
    response = render(request, "parts/form_key.html", {"resent": warning, "location": location}, status=422)
    response["HX-Retarget"] = response["HX-Reselect"] = "#resent"
    return response
