"""Routing rules, and the trials that speak for or against changing them."""

from django import forms
from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.urls import reverse

from ledger.errors import Invalid
from recovery.agent import reading
from recovery.agent.escalation import routing, trials
from recovery.agent.escalation.models import Rule, Trial
from recovery.agent.models import Fault
from recovery.web import actions, words
from recovery.web.access import Request, owner_form, page
from recovery.web.forms.base import Section, SectionedForm
from recovery.web.outcomes.tabs import tab_page
from recovery.web.rendering import go_to, single_form


class TrialsForm(SectionedForm):
    layout = (Section("", ("trials",)),)

    trials = forms.FileField(label="A trials file", help_text="JSON Lines, up to 16 MiB.")


@page
def rules(request: Request) -> HttpResponse:
    with reading.snapshot():
        versions = list(Rule.objects.select_related("by").order_by("-version"))
        listed = [
            {
                "rule": rule,
                "fault": Fault(rule.fault).label,
                "comparison": routing.compare(rule),
                "versions": [
                    each for each in versions if (each.task_class, each.fault) == (rule.task_class, rule.fault)
                ],
            }
            for rule in routing.with_trials()
        ]
        others = Trial.objects.exclude(fault__in=routing.FAULTS).count()
    return tab_page(request, "routing", "outcomes/routing.html", {"listed": listed, "others": others})


@owner_form
def import_trials(request: Request) -> HttpResponse:
    form = TrialsForm(request.POST, request.FILES) if request.method == "POST" else TrialsForm()
    if form.is_valid():
        try:
            if int(request.META.get("CONTENT_LENGTH") or 0) > settings.DATA_UPLOAD_MAX_MEMORY_SIZE:
                raise Invalid("is larger than 16 MiB. Split it")  # the server has cut it off
            found = trials.load(form.cleaned_data["trials"].read(), by=request.user)
        except Invalid as error:
            form.add_error("trials", f"Nothing was imported. The file {error.message.removesuffix('.')}.")
        else:
            known = f" {found.known:,} had been counted before." if found.known else ""
            others = f" No rule is about {words.listed(found.other_faults)}." if found.other_faults else ""
            messages.success(request, f"Imported {words.count(found.new, 'new trial')}.{known}{others}")
            return go_to(request, reverse("routing"))
    lead = "A trial that has been imported before is not counted again. No trial can be removed."
    return single_form(request, form, "Import trials", submit="Import", back=(reverse("routing"), "Routing"), lead=lead)


promote = actions.button(routing.promote, "The rule is changed.")
roll_back = actions.button(routing.roll_back, "The rule is rolled back.")
