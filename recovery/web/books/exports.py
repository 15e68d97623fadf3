"""The page on which an owner or an accountant exports a period."""

from datetime import timedelta

from django import forms
from django.conf import settings
from django.http import HttpResponse, HttpResponseBase
from django.shortcuts import render

from ledger import inputs, zones
from ledger.errors import Rejected
from ledger.exports import exporting
from recovery.books import findings, schedules
from recovery.reports import downloads
from recovery.web.access import Request, page, signed_in_form
from recovery.web.forms.base import plain
from recovery.web.rendering import form_page, show_rejection

_FORMATS = [
    ("xlsx", "Spreadsheet (XLSX): totals, confirmed money, what is in doubt, and every action"),
    ("csv", "Actions (CSV): one row each"),
    ("bookkeeping", "For bookkeeping software (CSV): date, description and amount of confirmed money"),
    ("bundle", "Signed bundle (ZIP): all tables and the audit trail, to keep and to check"),
]


def _day(label: str) -> forms.CharField:
    return forms.CharField(label=label, required=False, widget=forms.TextInput({"type": "date"}))


class ExportForm(forms.Form):
    first = _day("First day")
    to = _day("Last day")
    time_zone = forms.ChoiceField(
        label="Time zone of those days",
        choices=zones.choices,
        help_text="It starts as Capyweb's own, so that everyone exports the same month.",
    )
    format = forms.ChoiceField(choices=_FORMATS, widget=forms.RadioSelect)
    currency = forms.CharField(
        required=False, widget=plain(), help_text="Such as USD. Needed only if the period has more than one."
    )

    def request(self) -> exporting.NewExport:
        given = {name: value or None for name, value in self.cleaned_data.items()}
        given["from"] = given.pop("first")
        if given["format"] != "bookkeeping":
            given["currency"] = None  # the field is hidden then, but may still hold something
        return inputs.parse(exporting.NewExport, given)


@signed_in_form
def export(request: Request) -> HttpResponseBase:
    last = zones.instance_day().replace(day=1) - timedelta(days=1)
    last_month = {"first": last.replace(day=1).isoformat(), "to": last.isoformat()}
    form = ExportForm(
        request.POST if request.method == "POST" else None,
        initial=last_month | {"time_zone": settings.TIME_ZONE, "format": "xlsx"},
    )
    if form.is_valid():
        try:
            return downloads.respond(exporting.begin(form.request(), by=request.user), to=request.user)
        except Rejected as error:
            show_rejection(form, error, {"from": "first"})
    # An export holds the ledger alone, so whoever closes a period must first hear that the ledger is disputed.
    context = {"form": form, "open_findings": findings.pressing().count(), "failed_comparisons": schedules.failing()}
    return form_page(request, "books/export.html", context, title="Export")


@page
def progress(request: Request) -> HttpResponse:
    return render(request, "books/progress.html", {"status": downloads.status_for(request.user)})
