"""A problem, and a file of them."""

from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, Field

from ledger import exact_json, inputs
from ledger.errors import Invalid
from ledger.inputs import NOT_BLANK, Input, Prose
from recovery.agent.skills import comparing
from recovery.agent.workspace import decoding

MAX_CASES = 1000
MAX_FILE_BYTES = 64 * 2**20


def _keeping_fractions(value: Any) -> Any:
    """1.5e1 would be written out as 15, and read back as an integer."""
    if isinstance(value, dict):
        return {key: _keeping_fractions(item) for key, item in value.items()}
    if isinstance(value, list):
        return [_keeping_fractions(item) for item in value]
    if comparing.kind(value) == comparing.FRACTION and Decimal(str(value)).as_tuple().exponent == 0:
        return Decimal(f"{value}.0")
    return value


class Case(Input):
    input: Annotated[Any, AfterValidator(_keeping_fractions)]
    expected: Annotated[Any, AfterValidator(_keeping_fractions)]


def _consistent(cases: list[Case]) -> list[Case]:
    first: dict[str, tuple[int, Case]] = {}
    for number, case in enumerate(cases, 1):
        earlier_number, earlier = first.setdefault(exact_json.dumps(case.input), (number, case))
        if earlier is not case and comparing.difference(earlier.expected, case.expected):
            raise ValueError(f"cases {earlier_number} and {number} expect different results from the same input")
    return cases


class Problem(Input):
    problem_id: Annotated[inputs.Line, Field(max_length=200)]
    statement: Annotated[Prose, NOT_BLANK]
    cases: Annotated[list[Case], Field(min_length=1, max_length=MAX_CASES), AfterValidator(_consistent)]

    @property
    def plain_cases(self) -> list[dict[str, Any]]:
        return [{"input": case.input, "expected": case.expected} for case in self.cases]

    @property
    def cases_sha256(self) -> str:
        return exact_json.digest(self.plain_cases)


def read_lines(content: bytes) -> list[Problem]:
    """JSON Lines. Raises `Invalid`, naming the first line at fault."""
    if len(content) > MAX_FILE_BYTES:
        raise Invalid(f"The file is larger than {MAX_FILE_BYTES // 2**20} MiB. Split it.")
    try:
        text, _ = decoding.examine("", content)
    except Invalid as error:
        raise Invalid(f"The file {error.message}.") from None
    found: dict[str, tuple[int, Problem]] = {}
    for number, line in enumerate(text.split("\n"), 1):  # not splitlines: JSON text may hold U+2028
        if line.strip():
            problem = _read_line(number, line)
            if (earlier := found.setdefault(problem.problem_id, (number, problem))[0]) != number:
                raise Invalid(f"Line {number}: problem_id: is already that of line {earlier}.")
    if not found:
        raise Invalid("The file holds no problem.")
    return [problem for _, problem in found.values()]


def _read_line(number: int, line: str) -> Problem:
    try:
        return inputs.parse(Problem, exact_json.loads(line))
    except Invalid as error:
        if error.field:
            raise Invalid(f"Line {number}: {error}.") from None
        why = error.message.replace(": line 1 column", ", at column")
        raise Invalid(f"Line {number} {why}. Each line holds one whole problem, as a JSON object.") from None
