"""What a model or a program writes. Every version is kept, with the sources that it was built on."""

from datetime import datetime
from uuid import UUID

from ledger import events
from ledger.errors import Conflict, Invalid
from ledger.models import Task
from recovery.agent.workspace.models import Artifact, ArtifactVersion
from recovery.agent.workspace.staleness import BuiltOn
from recovery.connectors.results import MAX_BODY_BYTES


def newest_first(task_id: UUID, *, most: int | None = None) -> list[ArtifactVersion]:
    """The latest version of each, without its content."""
    newest = Artifact.objects.filter(task=task_id).order_by("-latest").values("latest")[:most]
    versions = ArtifactVersion.objects.filter(id__in=newest).select_related("artifact").defer("content")
    return list(versions.order_by("-id"))


def latest(task_id: UUID, name: str) -> ArtifactVersion | None:
    artifact = _by_name(task_id, name)
    return artifact.latest if artifact else None


def _by_name(task_id: UUID, name: str) -> Artifact | None:
    return Artifact.objects.filter(task=task_id, name=name).select_related("latest").defer("latest__content").first()


def named(task_id: UUID, name: str) -> ArtifactVersion:
    if version := "\0" not in name and latest(task_id, name):
        return version
    names = [version.artifact.name for version in newest_first(task_id, most=10)]
    raise Invalid(f"There is no artifact named {name[:200]!r}. Written so far: {', '.join(names) or 'none'}")


def stored(task_id: UUID, name: str, number: int | None) -> ArtifactVersion:
    """That version, or the latest. Raises `DoesNotExist`."""
    versions = ArtifactVersion.objects.filter(artifact__task=task_id, artifact__name=name.replace("\0", "/"))
    return (versions if number is None else versions.filter(number=number)).latest("number")


def require_writer(task: Task, name: str, writer: str = "") -> None:
    """Each has one writer, so that a model cannot put its own figures in the place of a verified program's."""
    found = _by_name(task.id, name) or task.problems.filter(output=name).defer("declared").first()
    if found and found.writer != writer:
        raise Conflict(f"{name} is written by {found.writer or 'the model'} alone. Choose another name.")


def write(
    task: Task, name: str, text: str, *, append: bool, built_on: BuiltOn, now: datetime, writer: str = ""
) -> ArtifactVersion:
    """Takes a locked task. Writing the same again, from the same sources, makes no new version."""
    require_writer(task, name, writer)
    artifact, _ = Artifact.objects.get_or_create(task=task, name=name, defaults={"writer": writer})
    before, content = artifact.latest, text.encode()
    if before and append:
        content, built_on = bytes(before.content) + content, [*built_on, *before.built_on]
    if len(content) > MAX_BODY_BYTES:
        raise Invalid(f"would make the artifact larger than {MAX_BODY_BYTES // 2**20} MiB", field="text")
    sha256, pairs = events.sha256(content), sorted(map(list, set(map(tuple, built_on))))
    if before and (before.sha256, before.built_on) == (sha256, pairs):
        return before
    artifact.latest = version = artifact.versions.create(
        number=before.number + 1 if before else 1, content=content, sha256=sha256, built_on=pairs, at=now
    )
    artifact.save(update_fields=["latest"])
    events.record("artifact.written", task, artifact=name, version=version.number, sha256=sha256)
    return version
