"""What the forms share: sections, and settings that are read from and written to dotted paths."""

import copy
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar

from django import forms
from django.forms import BoundField


@dataclass(frozen=True)
class Section:
    title: str
    names: tuple[str, ...]
    folded: bool = False


@dataclass(frozen=True)
class ShownSection:
    title: str
    fields: list[BoundField]
    folded: bool
    open: bool


class SectionedForm(forms.Form):
    layout: ClassVar[tuple[Section, ...]] = ()

    def parts(self) -> Iterator[Section]:
        yield from self.layout

    def sections(self) -> Iterator[ShownSection]:
        for section in self.parts():
            if fields := [self[name] for name in section.names if name in self.fields]:
                yield ShownSection(section.title, fields, section.folded, open=any(field.errors for field in fields))


def lines(**options: Any) -> forms.CharField:
    return forms.CharField(required=False, widget=forms.Textarea({"rows": 2, "dir": "auto"}), **options)


def each_line(text: str) -> list[str]:
    return list(dict.fromkeys(line.strip() for line in text.splitlines() if line.strip()))


def secret(*, required: bool = False, **options: Any) -> forms.CharField:
    """Never sent back to the browser. htmx keeps what was typed when the form returns with an error."""
    widget = forms.PasswordInput({"autocomplete": "new-password", "hx-preserve": True})
    return forms.CharField(required=required, widget=widget, **options)


def plain(**attributes: str) -> forms.TextInput:
    """For hosts, names and paths, which a phone must not correct."""
    return forms.TextInput({"autocapitalize": "none", "autocomplete": "off", "spellcheck": "false", **attributes})


def optional(label: str, help_text: str = "") -> forms.CharField:
    return forms.CharField(label=label, help_text=help_text, required=False, widget=plain())


class SettingsForm(SectionedForm):
    """Settings that have no field here, and were given through the API, are kept as they are."""

    paths: ClassVar[Mapping[str, str]]
    """By field, its dotted path in the settings."""
    unshown: ClassVar[tuple[str, ...]] = ()
    """Fields whose stored value may be secret. It is not shown, and stays if the field is left empty."""

    name = forms.CharField(max_length=48, widget=plain(), help_text="A short one, of letters, digits, - and _.")

    def __init__(self, data: Mapping[str, Any] | None, *, stored: Mapping[str, Any] | None = None) -> None:
        super().__init__(data)
        self.stored = stored or {}
        if stored is None:
            return
        del self.fields["name"]
        for name, path in self.paths.items():
            if (value := self._stored_at(path)) is None:
                continue
            if name in self.unshown:
                self.fields[name].required = False
                self.fields[name].help_text = "One is stored. Leave this empty to keep it."
            else:
                self.initial[name] = ", ".join(value) if isinstance(value, list) else value

    def settings(self) -> dict[str, Any]:
        settings = copy.deepcopy(dict(self.stored))
        for name, path in self.paths.items():
            *parents, last = path.split(".")
            place, value = settings, self.cleaned_data[name]
            for parent in parents:
                place[parent] = place.get(parent) or {}
                place = place[parent]
            if value not in (None, "", []):
                place[last] = value
            elif name not in self.unshown:
                place.pop(last, None)
        return {name: value for name, value in settings.items() if value != {}}

    def require_again(self, secret_field: str, *, moved: bool) -> None:
        """A stored secret is never sent to a new address."""
        if moved and self._stored_at(self.paths[secret_field]) and not self.cleaned_data.get(secret_field):
            self.add_error(secret_field, "Enter it again, since the server, or the way to it, has changed.")

    def _stored_at(self, path: str) -> Any:
        value: Any = self.stored
        for step in path.split("."):
            value = value.get(step) if isinstance(value, dict) else None
        return value


def origin(url: str) -> list[str]:
    """For comparing two addresses, valid or not. The host and port come last."""
    return url.lower().split("/")[:3]
