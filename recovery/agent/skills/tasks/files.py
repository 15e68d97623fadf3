"""Keeping what a program wrote, as artifacts."""

from collections.abc import Mapping
from datetime import datetime

from pydantic import TypeAdapter, ValidationError

from ledger.errors import Rejected
from ledger.models import Task
from recovery.agent import checks
from recovery.agent.skills.models import Verdict
from recovery.agent.skills.validator import Flaw
from recovery.agent.workspace import artifacts
from recovery.agent.workspace.names import FileName
from recovery.agent.workspace.staleness import BuiltOn

_NAME = TypeAdapter[str](FileName)


def keep(task: Task, files: Mapping[str, bytes], *, writer: str, built_on: BuiltOn, now: datetime) -> Flaw | None:
    """Takes a locked task. It keeps all of them, or none."""
    texts = {}
    for given, content in files.items():
        try:
            texts[name := _NAME.validate_python(given)] = content.decode()
            artifacts.require_writer(task, name, writer)
            if "\0" in texts[name]:
                raise UnicodeError
        except ValidationError:
            return _flaw("It wrote a file under a name that no artifact can have", given)
        except UnicodeError:
            return _flaw("It wrote a file that is not UTF-8 text", given)
        except Rejected:
            return _flaw("It wrote a file under the name of another's artifact", given)
    for name, text in texts.items():
        artifacts.write(task, name, text, append=False, built_on=built_on, now=now, writer=writer)
        checks.examine(task, name, text)
    return None


def _flaw(pattern: str, name: str) -> Flaw:
    return Flaw(Verdict.FILES, pattern, f"{pattern}: {name!r}")
