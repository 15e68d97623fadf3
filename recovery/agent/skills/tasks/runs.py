"""Running whatever has become due in a task: a skill whose input is new, or a check of an artifact that is.

Each run is outside any transaction, and what came of it is stored under the fence. A run that a kill cuts short is
simply made again: it had no way to reach the outside world.
"""

from collections.abc import Generator
from uuid import UUID

from django.db import transaction

from ledger import clock, events, exact_json, tasks
from ledger.errors import Invalid
from ledger.models import Layer, Task
from ledger.tasks import Claim
from recovery.agent import checks
from recovery.agent.models import Check
from recovery.agent.skills import cache, validator
from recovery.agent.skills.models import Skill, TaskProblem, Verdict
from recovery.agent.skills.sandbox import running
from recovery.agent.skills.sandbox.running import Ending, Run
from recovery.agent.skills.tasks import files, inputs, obtaining
from recovery.agent.skills.tasks.inputs import RealInput
from recovery.agent.skills.tasks.obtaining import Stuck
from recovery.agent.skills.validator import Flaw
from recovery.agent.workspace import artifacts, sources, staleness
from recovery.connectors.wording import brief
from recovery.engine.reconcile import review
from recovery.runtime import live, runner


def has_programs(task: Task) -> bool:
    return bool(_any_problem(task.id)) or checks.any_is_a_program(task)


def _any_problem(task_id: UUID) -> list[int]:
    return list(TaskProblem.objects.filter(task=task_id).values_list("id", flat=True)[:1])


def catch_up(claim: Claim) -> Generator[None, None, bool]:
    """Yields after each run, as a planner does. False if the task has ended or must wait. Raises `Stuck`."""
    try:
        while not (task := Task.objects.select_related("plan", "submitted_by").get(id=claim.task_id)).finished:
            if task.sources.filter(latest=None).exists():
                return True  # the planner waits for it, or fails for want of it
            if check := task.checks.filter(problem=checks.NOT_RUN).first():
                _run_check(task, check, claim)
            elif due := _due(task):
                if not (skill := obtaining.skill_for(due[0], task, claim)):
                    return False
                _run_skill(task, *due, skill, claim)
            else:
                return True
            yield None
    except running.Unavailable as error:
        raise Stuck(Layer.TOOL, str(error)) from None
    return False


def _due(task: Task) -> tuple[TaskProblem, RealInput] | None:
    present, resumed_at = staleness.present(task.id), task.plan.resumed_at
    for row in task.problems.defer("declared"):
        if not (given := inputs.of(row, present)):
            continue
        is_resumed = resumed_at and row.ran_at and row.ran_at < resumed_at
        if row.ran_on != given.fingerprint or (row.fault and is_resumed):
            return row, given
        if row.fault and not given.is_the_models:  # what the model wrote, it is told of and can mend
            advice = "Mend that, or retire the skill and have another written."
            raise Stuck(Layer.TOOL, f"The skill {row.problem_id} failed on {row.input}: {row.fault}. {advice}")
    return None


def _run_skill(task: Task, row: TaskProblem, given: RealInput, skill: Skill, claim: Claim) -> None:
    written = _written_by(skill, row, given, task)
    with transaction.atomic():
        task, now = claim.lock(), clock.now()
        if task.finished:
            return
        if isinstance(written, Flaw):
            flaw: Flaw | None = written
        else:
            flaw = files.keep(task, written, writer=row.writer, built_on=given.built_on, now=now)
        row.skill, row.ran_on, row.ran_at, row.fault = skill, given.fingerprint, now, flaw.pattern if flaw else ""
        row.save(update_fields=["skill", "ran_on", "ran_at", "fault"])
        if flaw:
            cache.note_failure_on_input(skill, task, flaw)
        data = {"problem": row.problem_id, "skill": skill.id, "input": row.input, "pattern": row.fault}
        events.record("skill.failed" if flaw else "skill.ran", task, by=None, **data)
        review.reconsider_all(task, now)  # an action that waits may carry what has just been rewritten
        tasks.note_progress(task)
        live.announce()


def _written_by(skill: Skill, row: TaskProblem, given: RealInput, task: Task) -> dict[str, bytes] | Flaw:
    try:
        value = exact_json.loads(given.text) if row.input.casefold().endswith(".json") else given.text
    except Invalid as error:
        return Flaw(Verdict.NOT_JSON, "Its input is not JSON", f"{row.input} {error.message}.")
    run = _run(skill.program, value, task)
    if isinstance(answer := validator.answer(run), Flaw):
        return answer
    return run.files | {row.output: run.output}


def _run_check(task: Task, row: Check, claim: Claim) -> None:
    check, version = checks.read(row), artifacts.named(task.id, row.artifact)
    held = staleness.present(task.id).sources
    texts = {name: sources.text_of(found) for name in check.sources if name in held and (found := held[name].version)}
    run = _run(check.program, {"artifact": version.text, "sources": texts}, task)
    with transaction.atomic():
        task, now = claim.lock(), clock.now()
        present = staleness.present(task.id).sources
        if task.finished or any(present[name].fingerprint != held[name].fingerprint for name in texts):
            return  # it stays due, if a source was replaced while it ran
        writer, built_on = f"a check of {row.artifact}", [*version.built_on, *((n, held[n].fingerprint) for n in texts)]
        flaw = files.keep(task, run.files, writer=writer, built_on=built_on, now=now)
        row.problem = f"the program's files cannot be kept. {flaw.pattern}" if flaw else _objection(run)
        row.save(update_fields=["problem"])
        outcome = "check.failed" if row.problem else "check.passed"
        events.record(outcome, task, artifact=row.artifact, version=version.number)
        tasks.note_progress(task)
        live.announce()


def _objection(run: Run) -> str:
    """Accountants see it. So a traceback, which may quote a value by accident, gives only its exception's name."""
    if run.ending == Ending.CLEAN:
        return ""
    if run.ending == Ending.CRASHED and "Traceback (most recent call last)" not in run.errors and run.errors.strip():
        return f"the program says: {brief(running.last_line(run.errors), 500).removesuffix('.')}"
    raised = validator.exception_in(run)
    return f"the program raised {raised}" if raised else f"the program {run.how}"


def _run(program: str, given: object, task: Task) -> Run:
    with runner.waiting():
        run = running.run(program, exact_json.dumps(given).encode() + b"\n")
    cache.charge(run.seconds, task)
    return run
