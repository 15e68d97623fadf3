"""Whether work was built on sources, recipients or instructions that have changed since."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from recovery.agent.models import Correction
from recovery.agent.workspace.models import RECIPIENTS, Source, SourceVersion
from recovery.engine.reconcile.changes import Change, sentences

_CORRECTIONS = "@corrections"

BuiltOn = Sequence[tuple[str, str]]
"""The name and fingerprint of each input. Work that draws on two versions of one has both."""


@dataclass(frozen=True)
class Held:
    """A source, and the version of it that counts."""

    source: Source
    version: SourceVersion | None

    @property
    def fingerprint(self) -> str:
        """The same bytes in another encoding are another text."""
        return f"{self.version.sha256} {self.version.encoding}" if self.version else ""


@dataclass(frozen=True)
class Inputs:
    """All that a task's work can be built on, at one moment."""

    sources: dict[str, Held]
    recipients_source: Held | None
    correctors: list[str]
    """Who added each correction, oldest first."""

    @property
    def recipients_fingerprint(self) -> str:
        return self.recipients_source.fingerprint if self.recipients_source else ""

    @property
    def recipients(self) -> list[str]:
        version = self.recipients_source and self.recipients_source.version
        return _lines(version) if version else []

    def former_recipients(self) -> list[str]:
        listed = self.recipients_source
        if not listed or not listed.version or listed.version.number == 1:
            return []
        current = {each.casefold() for each in self.recipients}
        ever = {each for version in listed.source.versions.all() for each in _lines(version)}
        return sorted(each for each in ever if each.casefold() not in current)

    def known_to_model(self) -> list[tuple[str, str]]:
        """The sources that it has read, and what is in every prompt."""
        read = [(name, each.source.read) for name, each in self.sources.items() if each.source.read]
        return [*read, (RECIPIENTS, self.recipients_fingerprint), (_CORRECTIONS, str(len(self.correctors)))]

    def changes(self, built_on: Iterable[Sequence[str]]) -> list[str]:
        return sentences(self.coded_changes(built_on))

    def coded_changes(self, built_on: Iterable[Sequence[str]]) -> list[Change]:
        """Each has another code after a further change by a person."""
        return [each for name, then in built_on for each in self._changes_to(name, then)]

    def _changes_to(self, name: str, then: str) -> list[Change]:
        if name == _CORRECTIONS:
            added = list(enumerate(self.correctors, 1))[int(then) :]
            return [Change(f"correction {n}", f"Correction {n} was added by {who}.") for n, who in added]
        held = self.recipients_source if name == RECIPIENTS else self.sources[name]
        if held is None or held.version is None or held.fingerprint == then:
            return []
        # A fetched one may differ at every fetch, in a timestamp say. No approval could keep up with its versions.
        number = 0 if held.source.destination_id else held.version.number
        version = f" (version {number})" if number else ""
        if name == RECIPIENTS:
            return [Change(f"recipients {number}", f"The recipients have changed{version}.")]
        return [Change(f"source {number} {name}", f"The source {name} has changed{version}.")]


def present(task_id: UUID, *, as_of: datetime | None = None) -> Inputs:
    found = _sources(task_id)
    if as_of is None:
        held = {source.name: Held(source, source.latest) for source in found}
    else:
        held = {each.name: Held(each, each.versions.filter(at__lte=as_of).defer("content").last()) for each in found}
    recipients = held.pop(RECIPIENTS, None)
    return Inputs(held, recipients, [name for name, at in _correctors(task_id) if as_of is None or at <= as_of])


def _sources(task_id: UUID) -> list[Source]:
    return list(Source.objects.filter(task=task_id).select_related("latest").defer("latest__content"))


def _correctors(task_id: UUID) -> list[tuple[str, datetime]]:
    return list(Correction.objects.filter(task=task_id, dropped=False).values_list("by__name", "at"))


def _lines(version: SourceVersion) -> list[str]:
    return list(filter(None, bytes(version.content).decode().split("\n")))
