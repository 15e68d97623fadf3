"""The problems that a task declares. Like its checks, they never change."""

from collections.abc import Sequence

from ledger import exact_json, inputs
from ledger.errors import Invalid, inside
from ledger.models import Task
from recovery.agent.skills.models import TaskProblem
from recovery.agent.skills.problems import Problem
from recovery.agent.workspace.names import FileName

MAX_PROBLEMS = 20


class NewProblem(Problem):
    input: FileName
    output: FileName


def declare(task: Task, declared: Sequence[NewProblem]) -> None:
    """Its sources must be stored first."""
    source_names = set(task.sources.values_list("name", flat=True))
    for position, problem in enumerate(declared):
        with inside(str(position)):
            if problem.output in source_names | {earlier.output for earlier in declared[:position]}:
                raise Invalid("is already the name of a source, or of an earlier problem's output", field="output")
            if any(problem.input == later.output for later in declared[position:]):  # which rules out a cycle
                raise Invalid("can be the output of an earlier problem only", field="input")
            if not problem.input.casefold().endswith(".json"):
                for number in (n for n, case in enumerate(problem.cases) if not isinstance(case.input, str)):
                    why = f"must be text, since {problem.input} is given as text. Only a .json file is given as JSON"
                    raise Invalid(why, field=f"cases.{number}.input")
        task.problems.create(
            problem_id=problem.problem_id,
            declared=exact_json.dumps(problem.model_dump(include=set(Problem.model_fields))),
            input=problem.input,
            output=problem.output,
        )


def read(row: TaskProblem) -> Problem:
    return inputs.parse(Problem, exact_json.loads(row.declared))
