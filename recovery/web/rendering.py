"""The frame around every signed-in page. Its banner is always live, and so is any content that holds no form."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.forms import BaseForm
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.utils.http import url_has_allowed_host_and_scheme
from django_htmx.http import HttpResponseClientRedirect

from ledger import events, instance
from ledger.errors import Rejected
from recovery.runtime import health
from recovery.web.access import Request, page


def live_page(request: Request, template: str, context: dict[str, Any], *, title: str, url: str = "") -> HttpResponse:
    """Renders the whole page or, for htmx, only its content, and that only if it differs from what is on show.

    `url` is where a GET finds this page, if that is not the request's own.
    """
    content = render_to_string(template, context | {"demo": settings.PRACTICE_FOLDER.is_dir()}, request)
    live = _live("live", content, url or request.get_full_path())
    return _refreshed(request, live) if request.htmx else _framed(request, {"live": live}, title, live["url"])


def form_page(request: Request, template: str, context: dict[str, Any], *, title: str, url: str = "") -> HttpResponse:
    """Its content is never replaced, so nothing typed into it can be lost. A form with errors makes it a 422."""
    content = render_to_string(template, context, request)
    response = _framed(request, {"content": content}, title, url or request.get_full_path())
    if any(isinstance(each, BaseForm) and each.errors for each in context.values()):
        response.status_code = 422
    return response


def single_form(
    request: Request, form: BaseForm, title: str, *, submit: str, back: tuple[str, str], **context: object
) -> HttpResponse:
    """A page that is one `SectionedForm`. `back` is the URL and the label of the link above it."""
    context |= {"form": form, "title": title, "submit": submit, "back": back[0], "back_label": back[1]}
    return form_page(request, "pages/form.html", context, title=title)


def go_to(request: Request, url: str) -> HttpResponse:
    """After a form's POST. Forms with files or passwords are posted by htmx, so that an error does not empty them."""
    return HttpResponseClientRedirect(url) if request.htmx else redirect(url)


def way_back(request: Request) -> str:
    """The page that a button was pressed on."""
    back = request.POST.get("next", "")
    return back if back.startswith("/") and url_has_allowed_host_and_scheme(back, None) else "/"


def show_rejection(form: BaseForm, error: Rejected, fields: dict[str, str] | None = None) -> None:
    """Puts it beside the form's field. `fields` maps the start of a dotted path to a field of another name."""
    names = {name: name for name in form.fields} | (fields or {})
    paths = [path for path in names if f"{error.field}.".startswith(f"{path}.")]
    if paths:
        form.add_error(names[max(paths, key=len)], f"{error.message[:1].upper()}{error.message[1:].rstrip('.')}.")
    elif error.field:
        name = error.field.rpartition(".")[2].replace("_", " ").capitalize()
        form.add_error(None, f"“{name}” {error.message.rstrip('.')}.")
    else:
        form.add_error(None, error.message)


@page
def banner(request: Request) -> HttpResponse:
    return _refreshed(request, _banner(request))


def _banner(request: Request) -> dict[str, str]:
    paused = instance.is_paused()
    restored = paused and instance.awaited_restore() is not None
    context = {"paused": paused, "restored": restored, "unwell": not all(health.check().values())}
    return _live("banner", render_to_string("parts/banner.html", context, request), "/banner")


def _live(name: str, content: str, url: str) -> dict[str, str]:
    return {"id": name, "content": content, "version": events.sha256(content.encode())[:16], "url": url}


def _refreshed(request: Request, live: dict[str, str]) -> HttpResponse:
    if request.headers.get("Capyweb-Shown") == live["version"]:
        return HttpResponse(status=204)
    return render(request, "parts/live.html", {"live": live})


def _framed(request: Request, body: dict[str, Any], title: str, url: str) -> HttpResponse:
    first = request.path.split("/")[1]
    frame = {
        "banner": _banner(request),
        # A double tap leaves the same message twice.
        "notices": {str(each): each for each in messages.get_messages(request)}.values(),
        "title": title,
        "url": url,
        "section": {"": "inbox", "questions": "inbox"}.get(first, first),
        "demo": settings.PRACTICE_FOLDER.is_dir(),
    }
    return render(request, "frame.html", frame | body)
