"""A tool's result, as it is stored: the JSON that the server sent, with its images and structured content."""

from collections.abc import Mapping
from typing import Any

from ledger import exact_json
from recovery.connectors.http.records import read_json

_PROTOCOLS_OWN = "io.modelcontextprotocol/"


def stored(result: Mapping[str, Any]) -> bytes:
    """Without what belongs to one era of the protocol, since it may be passed on in the other."""
    kept = {name: value for name, value in result.items() if name not in ("resultType", "_meta")}
    meta = result["_meta"] if isinstance(result.get("_meta"), dict) else {}
    if meta := {name: value for name, value in meta.items() if not name.startswith(_PROTOCOLS_OWN)}:
        kept["_meta"] = meta
    return exact_json.dumps(kept).encode()


def as_text(body: str) -> str:
    """For a model that reads only text. What is no tool's result comes back as it is."""
    match result := read_json(body.encode()):
        case {"content": list(blocks)}:
            parts = [_block_as_text(each) for each in blocks]
            if "structuredContent" in result and not any(isinstance(each, dict) and "text" in each for each in blocks):
                parts.append(exact_json.dumps(result["structuredContent"]))
            return "\n".join(parts)
        case _:
            return body


def _block_as_text(block: object) -> str:
    match block:
        case {"text": str(text)} | {"resource": {"text": str(text)}}:
            return text
        case {"data": str(), "mimeType": str(kind)} | {"resource": {"blob": str(), "mimeType": str(kind)}}:
            return f"[Content of the type {kind}, which cannot be shown here.]"
        case {"resource": {"blob": str()}}:
            return "[A file, which cannot be shown here.]"
        case _:
            return exact_json.dumps(block)
