"""Raw results are JSON Lines, and each line names its format."""

from collections.abc import Iterable
from pathlib import Path
from typing import TypeVar

from pydantic import BaseModel

T = TypeVar("T", bound=BaseModel)


def append(file: Path, lines: Iterable[BaseModel]) -> None:
    with file.open("a", encoding="utf-8") as opened:
        opened.writelines(f"{line.model_dump_json()}\n" for line in lines)


def read(file: Path, shape: type[T]) -> list[T]:
    return [shape.model_validate_json(line) for line in file.read_bytes().splitlines()]
