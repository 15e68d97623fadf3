"""The fields of a web service's form that say how to read its answers, and how to find an action there afterwards."""

from typing import Any

from django import forms

from recovery.web.forms.assignments import read_conditions, write_conditions
from recovery.web.forms.base import Section, SettingsForm, optional, origin, plain_lines, seconds

PROOF_PATHS = {
    "success": "success",
    "failure": "failure",
    "reference_field": "reference_field",
    "marker_field": "marker.field",
    "marker_text": "marker.text",
    "settle_seconds": "lookup.settle_seconds",
    **{f"lookup_{name}": f"lookup.{name}" for name in ("url", "records", "match", "complete")},
    **{f"lookup_{name}": f"lookup.{name}" for name in ("expect", "pending", "reversed")},
    **{f"fallback_{name}": f"lookup.fallback.{name}" for name in ("url", "records", "match", "complete")},
}
_QUERIES = ("lookup", "fallback")
_QUERY = ("url", "records", "match", "complete", "never_pages")

ANSWERS = Section("Reading its answers", ("success", "failure", "reference_field"), folded=True)
LOOKUP = Section(
    "Looking it up after a lost answer",
    (*(f"lookup_{name}" for name in _QUERY), "marker_field", "marker_text", "settle_seconds", "no_lookup"),
    folded=True,
)
VERDICTS = Section("What a record means", ("lookup_expect", "lookup_pending", "lookup_reversed"), folded=True)
FALLBACK = Section("A second lookup", (*(f"fallback_{name}" for name in _QUERY), "no_fallback"), folded=True)


class ConditionsField(forms.CharField):
    def __init__(self, label: str, help_text: str = "") -> None:
        super().__init__(label=label, help_text=help_text, required=False, widget=plain_lines())

    def clean(self, value: Any) -> dict[str, Any] | None:
        return read_conditions(super().clean(value)) or None


def _never_pages() -> forms.BooleanField:
    help_text = "Tick it only if you are sure. If it is wrong, an action may be done twice."
    return forms.BooleanField(label="Its list never comes in pages", required=False, help_text=help_text)


class ProofFields(SettingsForm):
    success = ConditionsField(
        "An answer is a success only if",
        "For a service that answers 200 even when it fails. One condition to a line, and all must hold: ok = true. "
        "Commas mean any of them: status = sent, paid. Put quotes around text that holds a comma.",
    )
    failure = ConditionsField(
        "An answer means that nothing was done if", "Such as ok = false. It then counts as refused."
    )
    reference_field = optional("Field with a record's own id", "In its answers and its records. By default, id.")

    lookup_url = optional(
        "Lookup address",
        "Where Capyweb can read one record, or a list of them. It may hold {operation_id}, {arguments.FIELD} or "
        "{answer.FIELD}. A reply is proof only if it is tied to the action: by an id, by a marker, or as a new record "
        "that matches.",
    )
    lookup_records = optional(
        "Field that holds the records", "Such as data. Leave it empty if the reply is itself the list or the record."
    )
    lookup_match = ConditionsField(
        "A record matches if", "One condition to a line, and all must hold: title = {arguments.title}"
    )
    lookup_complete = ConditionsField(
        "The list is whole if", "Such as has_more = false. Not finding it on one page of several proves nothing."
    )
    lookup_never_pages = _never_pages()
    marker_field = optional(
        "Field to put a marker in",
        "Such as body. Capyweb adds the action's id to that text, and so can find exactly that record. "
        "Whoever reads the field may see it.",
    )
    marker_text = forms.CharField(
        label="The marker's text",
        required=False,
        widget=plain_lines(rows=1),
        help_text="Such as <!-- {operation_id} -->. By default, the id alone.",
    )
    settle_seconds = seconds(
        "Seconds after which not finding it proves that nothing happened", "Leave it empty if unsure."
    )
    no_lookup = forms.BooleanField(label="Remove the stored lookup", required=False)

    lookup_expect = ConditionsField(
        "It is as it was sent if", "Such as amount = {arguments.amount}. You are asked about a record that differs."
    )
    lookup_pending = ConditionsField("It is still under way if", "Such as status = queued, processing")
    lookup_reversed = ConditionsField("It failed or was undone if", "Such as status = failed, cancelled")

    fallback_url = optional(
        "Second lookup address",
        "Only if the first lookup needs {answer.FIELD}. This one is used when the answer is lost. On the same server.",
    )
    fallback_records = optional("Field that holds its records")
    fallback_match = ConditionsField("One of its records matches if")
    fallback_complete = ConditionsField("Its list is whole if")
    fallback_never_pages = _never_pages()
    no_fallback = forms.BooleanField(label="Remove the stored second lookup", required=False)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        for name, field in self.fields.items():
            if isinstance(field, ConditionsField) and name in self.initial:
                self.initial[name] = write_conditions(self.initial[name])
        for query in _QUERIES:
            self.initial[f"{query}_never_pages"] = self.stored_for(f"{query}_complete") == {}
            if self.stored_for(f"{query}_url"):
                self.fields[f"{query}_url"].help_text += f" {self.base_fields[f'{query}_url'].help_text}"
            else:
                del self.fields[f"no_{query}"]

    def clean(self) -> None:
        super().clean()
        typed = self.cleaned_data
        lookup, url = self.stored.get("lookup") or {}, typed.get("lookup_url")
        if url and lookup.get("secret_headers") and origin(url) != origin(lookup["url"]):
            self.add_error("lookup_url", "Its secret headers were set through the API, so change its server there too.")
        for query in _QUERIES:
            if typed.get(f"{query}_never_pages") and typed.get(f"{query}_complete"):
                self.add_error(f"{query}_complete", "Leave this empty, or untick that its list never comes in pages.")

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        for query in _QUERIES:
            name = f"{query}_complete"
            if self.cleaned_data[f"{query}_never_pages"]:
                self.put(settings, name, {})
            elif not self.cleaned_data[name] and self.stored_for(name) == {}:
                self.remove(settings, name)
        if self.cleaned_data.get("no_fallback"):
            del settings["lookup"]["fallback"]
        if self.cleaned_data.get("no_lookup"):
            del settings["lookup"]
        return settings

    def fields_by_path(self) -> dict[str, str]:
        return super().fields_by_path() | {"lookup.fallback": "fallback_url"}
