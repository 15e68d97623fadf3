"""What a task's problem is to be run on, as it stands now."""

from dataclasses import dataclass

from recovery.agent.skills.models import TaskProblem
from recovery.agent.workspace import artifacts, sources, staleness
from recovery.agent.workspace.models import ArtifactVersion, SourceVersion
from recovery.agent.workspace.staleness import BuiltOn


@dataclass(frozen=True)
class RealInput:
    version: SourceVersion | ArtifactVersion
    fingerprint: str
    built_on: BuiltOn
    is_the_models: bool = False

    @property
    def text(self) -> str:
        return sources.text_of(self.version) if isinstance(self.version, SourceVersion) else self.version.text


def of(row: TaskProblem, present: staleness.Inputs) -> RealInput | None:
    """None until it has been fetched or written."""
    if held := present.sources.get(row.input):
        return RealInput(held.version, held.fingerprint, [(row.input, held.fingerprint)]) if held.version else None
    if version := artifacts.latest(row.task_id, row.input):
        return RealInput(version, f"artifact {version.id}", version.built_on, not version.artifact.writer)
    return None


def why_unanswered(row: TaskProblem, present: staleness.Inputs) -> str:
    """Blank if its output is what its skill made of that."""
    if (given := of(row, present)) is None:
        return f"{row.input} is not there yet"
    earlier = TaskProblem.objects.filter(task=row.task_id, output=row.input).defer("declared").first()
    if earlier and (why := why_unanswered(earlier, present)):  # its input is then left over from an older run
        return why
    if given.fingerprint != row.ran_on:
        return f"the skill has yet to run on the latest {row.input}"
    return f"the skill failed on {row.input}: {row.fault}" if row.fault else ""
