"""The audit trail's signed head and public key, to look at and to keep."""

from django.http import HttpResponse
from django.utils.http import content_disposition_header

from ledger.models import Head, Unsealed
from ledger.sealing.signatures import SignedHead
from recovery.agent import reading
from recovery.notify.models import Channel
from recovery.web import words
from recovery.web.access import Request, page
from recovery.web.rendering import live_page


@page
def overview(request: Request) -> HttpResponse:
    with reading.snapshot():
        context: dict[str, object] = {"channels": Channel.objects.filter(enabled=True, head_days__gt=0)}
        if latest := Head.objects.last():
            waiting = Unsealed.objects.count()
            context |= {
                "head": SignedHead.read(latest.document),
                "signed_at": latest.signed_at,
                "sealed": words.count(latest.position, "event"),
                "waiting": words.count(waiting, "event") if waiting else "",
            }
        return live_page(request, "books/audit_trail.html", context, title="Audit trail")


@page
def head(request: Request) -> HttpResponse:
    latest = Head.objects.latest()
    return _download(f"capyweb-head-{latest.position}.json", latest.document, "application/json")


@page
def public_key(request: Request) -> HttpResponse:
    key = SignedHead.read(Head.objects.latest().document).public_key
    return _download("capyweb-public-key.txt", f"{key}\n", "text/plain")


def _download(name: str, text: str, media_type: str) -> HttpResponse:
    return HttpResponse(text, media_type, headers={"Content-Disposition": content_disposition_header(True, name)})
