"""The skills, and one skill. Accountants see how each fared, but no statement, case, program or trace."""

from django.core.paginator import Paginator
from django.db.models import Count, Q
from django.http import HttpResponse

from ledger import exact_json
from recovery.agent import reading
from recovery.agent.skills.models import Skill
from recovery.web.access import Request, page
from recovery.web.outcomes.tabs import tab_page
from recovery.web.rendering import live_page

_SKILLS_SHOWN = 50
_RESULTS_SHOWN = 20
_CASES_SHOWN = 50


@page
def skills(request: Request) -> HttpResponse:
    wanted = request.GET.get("q", "").replace("\0", "").strip()
    with reading.snapshot():
        found = Skill.objects.select_related("private_to").defer("statement", "cases", "program").order_by("-id")
        found = found.filter(Q(problem_id__icontains=wanted) if wanted else Q())
        paging = Paginator(found, _SKILLS_SHOWN).get_page(request.GET.get("page"))
        shown = Skill.objects.filter(id__in=[each.id for each in paging])
        uses = dict(shown.values_list("id").annotate(Count("lookups")))
        context = {"paging": paging, "listed": [(each, uses[each.id]) for each in paging], "wanted": wanted}
        return tab_page(request, "skills", "outcomes/skills.html", context)


@page
def skill(request: Request, skill_id: int) -> HttpResponse:
    with reading.snapshot():
        found = Skill.objects.select_related("task", "private_to", "retired_by").get(id=skill_id)
        cases = exact_json.loads(found.cases)
        context = {
            "skill": found,
            "uses": found.lookups.count(),
            "results": found.candidates.defer("program").order_by("-id")[:_RESULTS_SHOWN],
            "cases": [exact_json.dumps(case) for case in cases[:_CASES_SHOWN]],
            "case_count": len(cases),
        }
        return live_page(request, "outcomes/skill.html", context, title=f"Skill: {found.problem_id}")
