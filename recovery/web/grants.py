"""Grants: the standing ones, and for any grant its history and the forms that change it."""

from uuid import UUID

from django.contrib import messages
from django.core.paginator import Paginator
from django.db.models import Min
from django.http import HttpResponse
from django.urls import reverse

from ledger import clock, inputs
from ledger.errors import Rejected
from ledger.grants import coverage
from ledger.grants.terms import Terms
from ledger.models import Destination, Grant
from recovery.agent import reading
from recovery.engine import grants
from recovery.engine.questions.models import Kind, Question
from recovery.web import authority, rows
from recovery.web.access import Request, owner_form, page
from recovery.web.forms.base import SectionedForm
from recovery.web.forms.grants import IssueForm, NarrowForm, RenewForm
from recovery.web.rendering import go_to, live_page, show_rejection, single_form

_SHOWN = 50
_TASKS_SHOWN = 10


@page
def standing(request: Request) -> HttpResponse:
    with reading.snapshot():
        found = reading.grants_for(request.user).filter(standing=True).select_related("holder")
        newest_first = found.alias(since=Min("versions__created_at")).order_by("-since")
        paging, now = Paginator(newest_first, _SHOWN).get_page(request.GET.get("page")), clock.now()
        authority.prefetch(shown := list(paging))
        context = {
            "paging": paging,
            "listed": [authority.describe(each, request.user, now) for each in shown],
            "has_destination": Destination.objects.exists(),
        }
        return live_page(request, "pages/grants.html", context, title="Grants")


@page
def grant(request: Request, grant_id: UUID) -> HttpResponse:
    with reading.snapshot():
        found, now = reading.grants_for(request.user).get(id=grant_id), clock.now()
        authority.prefetch([found])
        tasks = reading.tasks_for(request.user).filter(grant=found)
        context = {
            "authority": authority.describe(found, request.user, now),
            "history": authority.history(found, request.user)[-_SHOWN:],
            "rows": rows.of_tasks(list(tasks[:_TASKS_SHOWN]), request.user, now),
        }
        return live_page(request, "pages/grant.html", context, title="Grant")


@owner_form
def issue(request: Request) -> HttpResponse:
    form = IssueForm(request.POST or None)
    if form.is_valid():
        try:
            terms = inputs.parse(Terms, form.terms())
            issued = grants.issue_standing(terms=terms, holder=form.cleaned_data["holder"], by=request.user)
        except Rejected as error:
            show_rejection(form, error, form.allowance_paths())
        else:
            return _done(request, issued.id, "The grant is issued.")
    return single_form(request, form, "Issue a grant", submit="Issue the grant", back=(reverse("grants"), "Grants"))


@owner_form
def narrow(request: Request, grant_id: UUID) -> HttpResponse:
    base = coverage.base_version(found := Grant.objects.get(id=grant_id))
    form = NarrowForm(request.POST or None, terms=coverage.terms_of(base), version=base.number)
    if form.is_valid():
        try:
            terms = inputs.parse(Terms, form.terms())
            grants.narrow(grant_id=grant_id, version=form.cleaned_data["version"], terms=terms, by=request.user)
        except Rejected as error:
            show_rejection(form, error, form.paths())
        else:
            return _done(request, grant_id, "The grant is narrowed. That holds from the next send.")
    return _changing(request, found, form, "Narrow the grant")


@owner_form
def renew(request: Request, grant_id: UUID) -> HttpResponse:
    base = coverage.base_version(found := Grant.objects.get(id=grant_id))
    form = RenewForm(request.POST or None, terms=coverage.terms_of(base), version=base.number)
    if form.is_valid():
        try:
            grants.renew(
                grant_id=grant_id,
                version=form.cleaned_data["version"],
                until=form.cleaned_data["expires_at"],
                operations=form.cleaned_data.get("max_operations") or 0,
                amounts=form.amounts(),
                by=request.user,
            )
        except Rejected as error:
            show_rejection(form, error)
        else:
            return _done(request, grant_id, "The grant is renewed. What waited for it, and is now covered, goes ahead.")
    return _changing(request, found, form, "Renew the grant")


def _changing(request: Request, found: Grant, form: SectionedForm, title: str) -> HttpResponse:
    authority.prefetch([found])
    return single_form(
        request,
        form,
        title,
        submit=title,
        back=(reverse("grant", args=[found.id]), "This grant"),
        authority=authority.describe(found, request.user, clock.now()),
        waiting=Question.objects.filter(task__grant=found, closed_at=None, kind=Kind.AUTHORITY).count(),
        widens=isinstance(form, RenewForm),
    )


def _done(request: Request, grant_id: UUID, message: str) -> HttpResponse:
    messages.success(request, message)
    return go_to(request, reverse("grant", args=[grant_id]))
