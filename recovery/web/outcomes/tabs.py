"""The tabs of Outcomes. One whose subject has never been used is left out, and offered at the foot of the overview."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from django.http import HttpResponse

from ledger.models import Price
from recovery.agent.escalation.models import Trial
from recovery.agent.skills.models import CacheLookup, Candidate, Skill
from recovery.web.access import Request
from recovery.web.rendering import form_page


@dataclass(frozen=True)
class Tab:
    name: str
    """Of its URL."""
    title: str
    about: str
    is_used: Callable[[], bool]


def has_prices() -> bool:
    return Price.objects.exists()


_TABS = (
    Tab("outcomes", "Overview", "", lambda: True),
    Tab("prices", "Prices", "Say what your models and destinations charge, to see what tasks cost.", has_prices),
    Tab("skills", "Skills", "Tested programs that a model wrote, kept to be used again.", Skill.objects.exists),
    Tab(
        "failures",
        "Failed skills",
        "Programs that did not pass their tests, and why.",
        lambda: Candidate.objects.exists() or CacheLookup.objects.exists(),
    ),
    Tab("routing", "Routing", "Find out when it pays to call a second model to the rescue.", Trial.objects.exists),
)


def tab_page(request: Request, name: str, template: str, context: dict[str, Any]) -> HttpResponse:
    (current,) = (tab for tab in _TABS if tab.name == name)
    shown = [tab for tab in _TABS if tab == current or tab.is_used()]
    context |= {"tab": current, "tabs": shown, "unused_tabs": [tab for tab in _TABS if tab not in shown]}
    return form_page(request, template, context, title="Outcomes" if current == _TABS[0] else current.title)
