"""Carries a secret across one redirect, so that reloading the page neither shows it again nor makes another."""

import json
from dataclasses import asdict, dataclass, field

from django.http import HttpResponse
from django.shortcuts import redirect

from ledger import vault
from recovery.web.access import Request


@dataclass(frozen=True)
class Secret:
    title: str
    text: str = field(repr=False)
    advice: str


def show_at(request: Request, page: str, secret: Secret) -> HttpResponse:
    response = redirect(page)
    request.session[f"once:{response.url}"] = vault.encrypt(json.dumps(asdict(secret)))  # sessions are in the database
    return response


def take(request: Request) -> Secret | None:
    encrypted = request.session.pop(f"once:{request.path}", None) if request.method == "GET" else None
    return Secret(**json.loads(vault.decrypt(encrypted))) if encrypted else None
