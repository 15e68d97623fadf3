"""Words for people: summaries of one short line, whatever the names in them hold, and content that hides nothing."""

from collections.abc import Iterator, Mapping

from ledger import exact_json
from ledger.wording import brief, is_one_line, listed, named, reveal

__all__ = ["brief", "is_one_line", "labelled", "listed", "named", "reveal"]

_LONGEST_PATH = 200  # every value inside a field repeats its path, so beyond this the field is shown as JSON


def labelled(arguments: Mapping[str, object]) -> tuple[tuple[str, str], ...]:
    """Free-form arguments as labels and whole values, with one for each value inside a list or an object."""
    return tuple(leaf for name, value in arguments.items() for leaf in _leaves(name, value))


def _leaves(path: str, value: object) -> Iterator[tuple[str, str]]:
    if isinstance(value, dict | list) and value and len(path) <= _LONGEST_PATH:
        for name, each in value.items() if isinstance(value, dict) else enumerate(value, 1):
            yield from _leaves(f"{path} / {name}", each)
    else:
        yield path, value if isinstance(value, str) and value else exact_json.dumps(value)
