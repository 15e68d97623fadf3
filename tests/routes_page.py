"""`make routes`: writes docs/reference/routes.md from the OpenAPI document."""

import json
import re
from pathlib import Path

from ledger.models import Role
from recovery.api.root import api

PAGE = Path(__file__).parents[1] / "docs/reference/routes.md"
PREFIX = "/api/v1"
OPENING = f"""# Routes and fields

`make routes` writes this page from the OpenAPI document, which an instance serves at `{PREFIX}/openapi.json`.
The document also has each field's type and bounds, and the shapes that need no explaining. Every path is under
`{PREFIX}`, and [the API](api.md) has the rules that they share."""


def write():
    PAGE.write_text(render(json.loads(json.dumps(api.get_openapi_schema()))))


def render(document):
    shapes = document["components"]["schemas"]
    explained = {
        name: shape
        for name, shape in sorted(shapes.items())
        if any("description" in field for field in shape.get("properties", {}).values())
    }
    routes = [
        (_address(method, path, route), _who(route), _purpose(route, shapes, explained))
        for path, methods in document["paths"].items()
        for method, route in methods.items()
    ]
    errors = [(name[-3:], each["description"]) for name, each in document["components"]["responses"].items()]
    parts = [OPENING, "## Routes", _table(("Route", "Who", "Does"), routes)]
    parts += ["## Errors", _table(("Status", "Means"), errors), "## Shapes"]
    parts += [part for name in explained for part in _section(name, explained)]
    return "\n\n".join(parts) + "\n"


def roles(route):
    return [role for requirement in route["security"] for role in requirement["Bearer"]]


def _who(route):
    return "any" if set(roles(route)) == set(Role) else ", ".join(roles(route))


def _address(method, path, route):
    query = "&".join(f"{each['name']}=" for each in route["parameters"] if each["in"] == "query")
    return f"`{method.upper()} {path.removeprefix(PREFIX)}{query and '?'}{query}`"


def _purpose(route, shapes, explained):
    def described(name):
        if name in explained:
            return _link(name)
        fields = shapes[name]["properties"].items()
        return ", ".join(
            f"`{key}`" + "".join(f" ({each})" for each in _links(field, explained)) for key, field in fields
        )

    said = [route["description"]]
    said += [f"Body: {described(name)}." for name in _named(route.get("requestBody"))]
    successes = {status: each for status, each in route["responses"].items() if status.startswith("2")}
    statuses = "" if list(successes) == ["200"] else f"{' or '.join(successes)} with "
    said += [f"Returns {statuses}{described(name)}." for name in _named(successes)]
    return " ".join(said)


def _section(name, explained):
    """A shape that only adds to another names that one, and lists what it adds."""
    shape, fields = explained[name], explained[name]["properties"]
    within = [
        other
        for other, each in explained.items()
        if len(each["properties"]) < len(fields) and all(fields.get(k) == v for k, v in each["properties"].items())
    ]
    base = max(within, key=lambda other: len(explained[other]["properties"]), default=None)
    is_input = shape.get("additionalProperties") is False
    rows = {}
    for key, field in fields.items():
        if base and key in explained[base]["properties"]:
            continue
        said = [field.get("description"), *(f"See {each}." for each in _links(field, explained))]
        if is_input and key in shape.get("required", ()):
            said.insert(0, "Required.")
        elif is_input and isinstance(field.get("default"), int | str):
            said.append(f"By default `{json.dumps(field['default'])}`.")
        rows.setdefault(" ".join(filter(None, said)), []).append(f"`{key}`")
    lead = " ".join(filter(None, [shape.get("description"), base and f"It has all of {_link(base)}, and these."]))
    others = ", ".join(rows.pop("", []))
    table = _table(("Field", "Meaning"), [(", ".join(keys), meaning) for meaning, keys in rows.items()])
    return filter(None, [f"### {name}", lead, table, others and f"It also has {others}."])


def _named(part):
    return dict.fromkeys(re.findall(r"#/components/schemas/(\w+)", json.dumps(part)))


def _links(field, explained):
    return [_link(name) for name in _named(field) if name in explained]


def _link(name):
    return f"[{name}](#{name.lower()})"


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(' '.join(cell.split()) for cell in line)} |" for line in lines)
