"""What the OpenAPI document says besides the routes' own shapes."""

from typing import Any

from ninja import NinjaAPI
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation
from pydantic import BaseModel

from recovery.api.access import Bearer
from recovery.api.problems import MEDIA_TYPE

_MEANINGS = {
    401: "No valid token.",
    403: "The token's role or grants do not allow it, or the agent has too many calls waiting for authority.",
    404: "No such thing, or it is another agent's.",
    409: "It conflicts with what is stored.",
    413: "The body is too large.",
    422: "An unknown or repeated field, a wrong type or value, or text that is not UTF-8. `field` is its path.",
    429: "The token has made too many requests. `Retry-After` gives the seconds to wait.",
    503: "The database is away. It is safe to repeat the request.",
}
_ONLY_OF_CHANGES = (409, 413)
_RETRY_AFTER = {"Retry-After": {"description": "Seconds to wait.", "schema": {"type": "integer"}}}


class Problem(BaseModel):
    """RFC 9457 problem details."""

    type: str
    title: str
    status: int
    detail: str
    field: str = ""


class Document(OpenAPISchema):
    def __init__(self, api: NinjaAPI, path_prefix: str) -> None:
        super().__init__(api, path_prefix)
        _add_problems(self)

    def operation_security(self, operation: Operation) -> list[dict[str, Any]]:
        """One requirement for each role that may call it. In OpenAPI, meeting any one of them is enough."""
        super().operation_security(operation)  # which registers the scheme
        bearers = [each for each in operation.auth_callbacks if isinstance(each, Bearer)]
        return [{Bearer.__name__: [role.value]} for bearer in bearers for role in bearer.roles]


def _add_problems(document: dict[str, Any]) -> None:
    components = document["components"]
    components["schemas"]["Problem"] = Problem.model_json_schema()
    content = {MEDIA_TYPE: {"schema": {"$ref": "#/components/schemas/Problem"}}}
    components["responses"] = {
        f"Problem{status}": {"description": meaning, "content": content}
        | ({"headers": _RETRY_AFTER} if status in (429, 503) else {})
        for status, meaning in _MEANINGS.items()
    }
    for methods in document["paths"].values():
        for method, route in methods.items():
            for status in _MEANINGS:
                if method != "get" or status not in _ONLY_OF_CHANGES:
                    route["responses"].setdefault(status, {"$ref": f"#/components/responses/Problem{status}"})
