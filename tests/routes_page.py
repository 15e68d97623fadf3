"""`make routes`: writes docs/reference/routes.md from the OpenAPI document."""

import json
import re
from pathlib import Path

from ledger.models import Role
from recovery.api.root import api

PAGE = Path(__file__).parents[1] / "docs/reference/routes.md"
PREFIX = "/api/v1"
OPENING = f"""# Routes and fields

`make routes` writes this page from the OpenAPI document. Every path is under `{PREFIX}`, and [the API](api.md) has the
rules that they share. The document itself also has each field's type and bounds, and explains the fields of replies:

```sh
curl -s http://127.0.0.1:8000{PREFIX}/openapi.json | jq .components.schemas.OperationDetail
```"""


def write():
    PAGE.write_text(render(json.loads(json.dumps(api.get_openapi_schema()))))


def render(document):
    shapes = document["components"]["schemas"]
    explained = {name: shape for name, shape in sorted(shapes.items()) if _is_an_explained_input(shape)}
    routes = [
        (_address(method, path, route), _who(route), _purpose(route, shapes, explained))
        for path, methods in document["paths"].items()
        for method, route in methods.items()
    ]
    errors = [(name[-3:], each["description"]) for name, each in document["components"]["responses"].items()]
    parts = [OPENING, "## Routes", _table(("Route", "Who", "Does"), routes)]
    parts += ["## Errors", _table(("Status", "Means"), errors), "## Bodies of requests"]
    parts += [part for name in explained for part in _section(name, explained)]
    return "\n\n".join(parts) + "\n"


def roles(route):
    return [role for requirement in route["security"] for role in requirement["Bearer"]]


def _is_an_explained_input(shape):
    """Only inputs forbid unknown fields."""
    is_input = shape.get("additionalProperties") is False
    return is_input and any("description" in field for field in shape["properties"].values())


def _who(route):
    return "any" if set(roles(route)) == set(Role) else ", ".join(roles(route))


def _address(method, path, route):
    query = "&".join(f"{each['name']}=" for each in route["parameters"] if each["in"] == "query")
    return f"`{method.upper()} {path.removeprefix(PREFIX)}{query and '?'}{query}`"


def _purpose(route, shapes, explained):
    said = [route["description"]]
    for name in _named(route.get("requestBody")):
        fields = ", ".join(f"`{key}`" for key in shapes[name]["properties"])
        said.append(f"Body: {_link(name) if name in explained else fields}.")
    return " ".join(said + [f"Reply: `{name}`." for name in _named(route["responses"])])


def _section(name, explained):
    """A shape that only adds to another names that one, and lists what it adds."""
    shape, fields = explained[name], explained[name]["properties"]
    smaller = {other: each["properties"] for other, each in explained.items() if other != name}
    base = next((other for other, theirs in smaller.items() if theirs.items() <= fields.items()), None)
    keys_by_meaning = {}
    for key, field in fields.items():
        if key not in smaller.get(base, ()):
            meaning = _meaning(field, explained, required=key in shape.get("required", ()))
            keys_by_meaning.setdefault(meaning, []).append(f"`{key}`")
    lead = shape.get("description") or (base and f"It has all of {_link(base)}, and these.")
    rows = [(", ".join(keys), meaning) for meaning, keys in keys_by_meaning.items()]
    return filter(None, [f"### {name}", lead, _table(("Field", "Meaning"), rows)])


def _meaning(field, explained, *, required):
    said = ["Required."] if required else []
    said += [field["description"]] if "description" in field else []
    said += [f"See {_link(name)}." for name in _named(field) if name in explained]
    if isinstance(field.get("default"), int):
        said.append(f"By default `{json.dumps(field['default'])}`.")
    return " ".join(said) or "Optional."


def _named(part):
    return dict.fromkeys(re.findall(r"#/components/schemas/(\w+)", json.dumps(part)))


def _link(name):
    return f"[{name}](#{name.lower()})"


def _table(headings, rows):
    lines = [headings, ["---"] * len(headings), *rows]
    return "\n".join(f"| {' | '.join(' '.join(cell.split()) for cell in line)} |" for line in lines)
