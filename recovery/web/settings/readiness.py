"""Whether a destination or a model has been set up, as the first steps on the home page tell it."""

from dataclasses import dataclass

from ledger.models.services import Service
from ledger.wording import isolated


@dataclass(frozen=True)
class Readiness:
    done: bool
    problem: str = ""


def of(model: type[Service]) -> Readiness:
    """One that was set up through the API has had no test, and is taken to work."""
    in_use = list(model.in_use())
    switched_on = [each for each in in_use if each.is_on]
    if failed := next((each for each in switched_on if each.test_failed), None):
        return Readiness(False, f"{isolated(failed.label)} failed its test. {failed.test_summary}")
    if in_use and not switched_on:
        return Readiness(False, f"{isolated(in_use[0].label)} is switched off.")
    return Readiness(bool(switched_on))
