"""Reads a file as a JSON or YAML document. Parsing YAML has no bound of its own, so call it through `bounded`."""

import gzip
import io
import json
import math
import re
import zlib
from typing import Any

import yaml

from ledger.errors import Invalid
from recovery.connectors.wording import brief

MAX_MEBIBYTES = 64
_GZIP = b"\x1f\x8b"
_WANTED = "Ask the service for its OpenAPI or Swagger document, in JSON or YAML"
_OTHER_STARTS = {
    "": "is empty",
    "<": f"is a web page or XML. {_WANTED}",
    "`": "starts with ```, as when it is copied from a web page or a chat. Remove that line, and the one at its end",
    "/": "starts with a comment, which JSON does not allow",
}


class _Loader(yaml.CSafeLoader):
    """OpenAPI is YAML 1.2. As PyYAML reads it, the country NO would be false, and 2024-06-20 would be no text."""

    yaml_implicit_resolvers: dict[Any, Any] = {}

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Any, Any]:
        self.flatten_mapping(node)
        return {str(key.value): self.construct_object(value, deep) for key, value in node.value if key.id == "scalar"}


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]{0,99})",
    "float": r"-?(0|[1-9][0-9]*)(\.[0-9]+([eE][-+]?[0-9]+)?|[eE][-+]?[0-9]+)",
    "merge": r"<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(rf"(?:{_pattern})\Z"), None)


def read(content: bytes) -> dict[str, Any]:
    """Raises `Invalid`, with a message that completes "The file …"."""
    document = _parsed(_text(_unpacked(content) if content.startswith(_GZIP) else content))
    if not isinstance(document, dict) or not (version := document.get("openapi") or document.get("swagger")):
        raise Invalid(f"has no “openapi” or “swagger” at its top. {_WANTED}")
    if str(version).partition(".")[0] not in ("2", "3"):
        raise Invalid(f"is of version {brief(str(version), 20)}. Capyweb reads OpenAPI 3 and Swagger 2")
    if _size(document, {}) > MAX_MEBIBYTES << 20:
        raise Invalid(f"would hold more than {MAX_MEBIBYTES} MiB with each of its YAML aliases written out")
    return document


def _unpacked(content: bytes) -> bytes:
    try:
        unpacked = gzip.GzipFile(fileobj=io.BytesIO(content)).read((MAX_MEBIBYTES << 20) + 1)
    except (OSError, EOFError, zlib.error):
        raise Invalid("is compressed with gzip, and is damaged or cut short") from None
    if len(unpacked) > MAX_MEBIBYTES << 20:
        raise Invalid(f"holds more than {MAX_MEBIBYTES} MiB")
    return unpacked


def _text(content: bytes) -> str:
    if content.startswith(b"PK\x03\x04"):
        raise Invalid("is a ZIP archive. Unpack it, and choose the JSON or YAML file")
    try:
        return content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise Invalid(f"is not UTF-8 text: see line {line:,}. Save it as UTF-8") from None


def _parsed(text: str) -> Any:
    start = text.lstrip()[:1]
    if start in _OTHER_STARTS:
        raise Invalid(_OTHER_STARTS[start])
    try:
        if start in ("{", "["):
            return json.loads(text, strict=False)
        return yaml.load(text, _Loader)
    except json.JSONDecodeError as error:
        raise Invalid(f"is not valid JSON: {error.msg}, at line {error.lineno:,}, column {error.colno:,}") from None
    except yaml.MarkedYAMLError as error:
        where = _near(text, error.problem_mark.line) if error.problem_mark else ""
        problem = ", ".join(filter(None, [error.context, error.problem]))
        raise Invalid(f"is not valid YAML: {brief(problem, 200)}{where}") from None
    except (yaml.YAMLError, ValueError) as error:
        raise Invalid(f"cannot be read: {brief(str(error).splitlines()[0], 200)}") from None


def _near(text: str, line: int) -> str:
    """Names the two usual causes that cannot be seen in an editor."""
    nearby = "".join(text.split("\n", line + 1)[max(line - 1, 0) : line + 1])
    unseen = [name for character, name in (("\t", "a tab"), ("\xa0", "a no-break space")) if character in nearby]
    return f", at line {line + 1:,}" + (f". There is {unseen[0]} there, and YAML needs plain spaces" if unseen else "")


def _size(value: Any, known: dict[int, float]) -> float:
    """Roughly, as JSON. It visits what an alias stands for only once, and an alias within itself is endless."""
    if not isinstance(value, dict | list | tuple):
        return 2 + len(str(value))
    if id(value) not in known:
        known[id(value)] = math.inf
        parts = [*value, *value.values()] if isinstance(value, dict) else value
        known[id(value)] = 2 + sum(_size(each, known) for each in parts)
    return known[id(value)]
