from dataclasses import dataclass
from enum import StrEnum


class Grade(StrEnum):
    OK = "ok"
    WARNING = "warning"
    """Work goes on, and the guarantees hold."""
    FAULT = "FAULT"
    """Work stops, or a guarantee or a secret is in danger."""


@dataclass(frozen=True)
class Diagnosis:
    grade: Grade
    found: str
    remedy: str = ""


def ok(found: str) -> Diagnosis:
    return Diagnosis(Grade.OK, found)


def warning(found: str, remedy: str) -> Diagnosis:
    return Diagnosis(Grade.WARNING, found, remedy)


def fault(found: str, remedy: str) -> Diagnosis:
    return Diagnosis(Grade.FAULT, found, remedy)
