"""Getting a skill for a task's problem. On a miss its model is called, as for a turn and within the same limits."""

from dataclasses import replace
from datetime import datetime
from functools import partial

from django.db import transaction

from ledger import clock, events, tasks
from ledger.models import Layer, Task
from ledger.tasks import Claim, Superseded
from recovery.agent import plan_validity
from recovery.agent.dialogue import calling, endpoints, plans
from recovery.agent.dialogue.models import Plan
from recovery.agent.dialogue.notes import Note
from recovery.agent.dialogue.prompt import Prompt
from recovery.agent.dialogue.replies import Failure, Reply
from recovery.agent.models import Fault
from recovery.agent.skills import cache, prompting
from recovery.agent.skills.models import Candidate, Found, Skill, TaskProblem
from recovery.agent.skills.problems import Problem
from recovery.agent.skills.sandbox import running
from recovery.agent.skills.tasks import declaring
from recovery.runtime.wakeups import wake_at


class Stuck(Exception):
    """The task cannot go on until a person mends something."""

    def __init__(self, layer: Layer, reason: str, fault: Fault | None = None) -> None:
        super().__init__(reason)
        self.layer, self.fault = layer, fault


def skill_for(row: TaskProblem, task: Task, claim: Claim) -> Skill | None:
    """None if the task must wait for its model, and will be woken. Raises `Stuck` and `Unavailable`."""
    problem, asker = declaring.read(row), cache.Asker(task, partial(_require_wanted, claim))
    found, skill = cache.find(problem, asker)
    if not row.found or (row.skill_id and row.skill != skill):
        _note_lookup(row, found, skill, claim)
    ours = task.candidates.filter(problem_id=problem.problem_id, cases_sha256=problem.cases_sha256).exclude(number=None)
    while skill is None:
        last = ours.order_by("id").last()
        if last and not last.verdict:
            skill = cache.judge(last, problem, asker)
            continue
        running.require()
        tries = ours.filter(at__gt=_last_fresh_start(task)).count()
        if last and not last.skill_id and tries >= cache.MOST_TRIES:
            why = f"None of {tries} programs for {problem.problem_id} passed its cases. The last: {last.pattern}."
            raise Stuck(Layer.MODEL, why)
        begun = _begin(problem, None if last and last.skill_id else last, claim)
        if begun is None:
            return None
        if isinstance(outcome := calling.call(begun, claim), Failure):
            if outcome.lasting or outcome.too_long:  # the problem is never cut, so it would not fit next time
                raise Stuck(Layer.MODEL, outcome.summary)
            return None
    return skill


def _last_fresh_start(task: Task) -> datetime:
    """A resume, a recovery step and a rescuer each get tries of their own."""
    mended = [*task.repairs.values_list("at", flat=True), *task.rescues.values_list("at", flat=True)]
    return max([task.plan.resumed_at or task.created_at, *mended])


def _require_wanted(claim: Claim) -> None:
    if not calling.still_wanted(claim):
        raise Superseded


@transaction.atomic
def _note_lookup(row: TaskProblem, found: Found, skill: Skill | None, claim: Claim) -> None:
    task = claim.lock()
    row.found, row.skill = found, skill
    row.save(update_fields=["found", "skill"])
    cache.count(found, skill)
    events.record("skill.found" if skill else "skill.missed", task, problem=row.problem_id, skill=row.skill_id)
    tasks.note_progress(task)


@transaction.atomic
def _begin(problem: Problem, rejected: Candidate | None, claim: Claim) -> calling.BegunCall | None:
    task, now = claim.lock(), clock.now()
    plan = task.plan
    if task.finished:
        return None
    if plan.retry_at and now < plan.retry_at:
        wake_at(task.id, plan.retry_at)
        return None
    version = endpoints.current(plan.at_work_id)
    try:
        request = prompting.request(endpoints.settings_of(version), problem, rejected)
    except prompting.TooLong as error:
        raise Stuck(Layer.MODEL, f"The problem {problem.problem_id} is too long. {error}") from None
    if reason := plans.limit_reached(plan, prompt_tokens=request.tokens):
        raise Stuck(Layer.MODEL, reason, Fault.LIMIT)
    prompt = Prompt(
        version=version,
        request=request.body,
        tokens=request.tokens,
        window_start=plan.window_start,
        picture=plan_validity.picture(task, now),
        note=Note(),
    )
    if (begun := calling.begin(plan, prompt, now)) is None:
        return None
    begun.call.problem_id = problem.problem_id
    begun.call.save(update_fields=["problem_id"])
    return replace(begun, store=partial(_store, problem, cache.try_after(rejected)), is_retry=rejected is not None)


def _store(problem: Problem, number: int, task: Task, plan: Plan, begun: calling.BegunCall, reply: Reply) -> None:
    plan.programs, plan.failures = plan.programs + 1, 0
    plan.rescue_turns += bool(begun.call.rescue_id)
    cache.propose(problem, reply, cache.Asker(task), model=begun.prompt.version.endpoint.name, number=number)
