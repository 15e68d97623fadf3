"""Compiles a check's regular expression or JSON schema, and tests a text with it. Call it through `bounded`.

Both use Rust's regular expressions, which never backtrack. Even so, a short pattern can compile to megabytes, and a
few nested `$ref`s can stand for billions of tests.
"""

from collections.abc import Mapping, Sequence
from functools import lru_cache
from typing import Any

import jsonschema_rs
from pydantic_core import SchemaError, SchemaValidator, core_schema

from ledger import exact_json
from ledger.errors import Invalid
from recovery.connectors.wording import brief

Rule = str | dict[str, Any]
"""A regular expression, or a JSON schema."""

_parsed = lru_cache(maxsize=1)(exact_json.loads)  # several schemas may test one text


def require_usable(rules: Mapping[int, Rule]) -> None:
    """Takes each rule by the position of its check."""
    for position, rule in rules.items():
        try:
            _pattern(rule) if isinstance(rule, str) else _schema(rule)
        except SchemaError as error:
            why = str(error).splitlines()[-1].strip().removeprefix("error: ")
            raise Invalid(f"is not a usable regular expression: {why}", field=f"{position}.pattern") from None
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            why = brief(str(error).splitlines()[0], 300)
            raise Invalid(f"is not a usable JSON schema: {why}", field=f"{position}.json_schema") from None


def problems_with(text: str, rules: Sequence[Rule]) -> list[str]:
    """One for each rule, which is blank if the text passes."""
    return [_problem_with(text, rule) for rule in rules]


def _problem_with(text: str, rule: Rule) -> str:
    if isinstance(rule, str):
        return "" if _pattern(rule).isinstance_python(text) else "no part of it matches"
    if text.lstrip().startswith("```"):
        return "it is not valid JSON, because a code fence is around it"
    try:
        _schema(rule).validate(_parsed(text))
    except Invalid as error:
        return f"it {error.message}"
    except jsonschema_rs.ValidationError as error:
        return brief(f"at /{'/'.join(map(str, error.instance_path))}, {error.message}", 500)
    return ""


def _pattern(pattern: str) -> SchemaValidator:
    return SchemaValidator(core_schema.str_schema(pattern=pattern, regex_engine="rust-regex"))


def _schema(schema: dict[str, Any]) -> jsonschema_rs.Validator:
    linear = jsonschema_rs.RegexOptions()
    return jsonschema_rs.validator_for(
        schema, offline=True, validate_formats=True, mask="the value", pattern_options=linear
    )
