"""The fields of a web service's form with which its lookup is tried. They are never saved."""

from typing import Any
from uuid import UUID

from django import forms

from ledger.errors import Invalid
from recovery.connectors.http.trial import Sample
from recovery.web.forms.assignments import read_document
from recovery.web.forms.base import Section, SettingsForm, plain_lines

TRIAL = Section(
    "Trying the lookup",
    ("sample_arguments", "sample_id", "sample_answer"),
    folded=True,
    ending="settings/lookup_trial.html",
)


def _sample(label: str, help_text: str, *, rows: int = 2) -> forms.CharField:
    """Always a text area, because Enter in a one-line field would save the form."""
    return forms.CharField(label=label, help_text=help_text, required=False, widget=plain_lines(rows=rows))


class SampleFields(SettingsForm):
    has_second_button = True

    sample_arguments = _sample("A sample of what is sent", "One field to a line, such as: title = Weekly backup failed")
    sample_id = _sample(
        "The id of an action that did happen", "To see that it is found. By default, an id that was never sent.", rows=1
    )
    sample_answer = _sample("A sample answer", "For a lookup that uses {answer.FIELD}. One field to a line: id = 17")

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        self.is_trial = "try" in self.data

    def clean_sample_arguments(self) -> dict[str, Any]:
        return read_document(self.cleaned_data["sample_arguments"]) if self.is_trial else {}

    def clean_sample_answer(self) -> dict[str, Any]:
        return read_document(self.cleaned_data["sample_answer"]) if self.is_trial else {}

    def clean_sample_id(self) -> str:
        typed = self.cleaned_data["sample_id"]
        try:
            return str(UUID(typed)) if typed and self.is_trial else ""
        except ValueError:
            raise forms.ValidationError("Give the whole id: 36 letters, digits and dashes.") from None

    def clean(self) -> None:
        super().clean()
        if self.is_trial:
            self.errors.pop("name", None)  # only saving needs a name

    def sample(self) -> Sample:
        typed = self.cleaned_data
        return Sample(typed["sample_arguments"], typed["sample_id"], typed["sample_answer"])

    def reject_sample(self, error: Invalid) -> None:
        self.add_error("sample_arguments", f"The field {error.field} {error.message}.")
