"""One named action of a web service."""

import copy
from collections.abc import Iterator, Mapping
from typing import Any

from django import forms

from ledger.errors import Invalid
from recovery.connectors.actions import inherited
from recovery.connectors.free_form import merged
from recovery.connectors.http.connector import HttpConnector
from recovery.connectors.reach import fields_in
from recovery.web import words
from recovery.web.forms.base import Section
from recovery.web.forms.destinations import MONEY, RequestFields
from recovery.web.forms.naming import title_field
from recovery.web.forms.proof import ANSWERS, FALLBACK, LOOKUP, PROOF_PATHS, VERDICTS
from recovery.web.forms.sample import TRIAL

_NAMING_ARGUMENTS = ("resource_field", "amount_field", "currency_field", "key_fields", "marker_field")
_QUERY_FIELDS = ("lookup_url", "fallback_url")


class ActionForm(RequestFields):
    """It shows what holds for the action, inherited or not, and stores with the action only what was changed.

    A lookup's `path` is shown and typed where a destination has its lookup's `url`.
    """

    paths = {**RequestFields.paths, **PROOF_PATHS}

    title = title_field()
    reads = forms.BooleanField(
        label="It only reads",
        required=False,
        help_text="You are then never asked, no limit applies, and only a line in the audit trail is kept. "
        "Tick it only if it changes nothing.",
    )
    tried = forms.CharField(required=False, widget=forms.HiddenInput)

    def __init__(self, data: Mapping[str, Any] | None, *, config: Mapping[str, Any], action: str) -> None:
        """`config` is the destination's, with its titles."""
        self._own = config["actions"][action]
        self._shared = {name: value for name, value in config.items() if name != "actions"}
        holding = merged(inherited(HttpConnector, self._shared, self._own), self._own)
        super().__init__(data, stored=_renamed(holding, "path", "url"))
        self.method = holding.get("method", "GET" if holding.get("reads") else "POST")
        self.arguments = list(holding.get("schema", {}).get("properties", ()))
        self.initial.update(title=self._own.get("title"), reads=holding.get("reads", False))
        self.fields["title"].label = "What to call it"
        if self.method not in ("GET", "POST"):
            del self.fields["reads"]
        if required := holding.get("schema", {}).get("required"):
            self.fields["sample_arguments"].help_text += f". It needs {words.listed(required, most=20)}."
            self.fields["sample_arguments"].widget.attrs["rows"] = min(len(required) + 1, 8)
        for name in _QUERY_FIELDS:
            self.fields[name].help_text += " Start with / to go on from the destination's address."

    @property
    def unshown(self) -> tuple[str, ...]:  # type: ignore[override]
        """A whole address may hold a secret, and a path does not."""
        return tuple(name for name in _QUERY_FIELDS if not (self.stored_for(name) or "/").startswith("/"))

    def parts(self) -> Iterator[Section]:
        if self.initial["reads"]:
            yield Section("", ("reads", "description", "resource_field"))
            return
        yield Section("", ("title", "description", "reads"))
        yield Section("Whom it is for", ("resource_field", "key_fields"))
        yield Section("Its money", MONEY, folded=not self.stored.get("amount_field"))
        yield Section("Sending again without asking you", ("repeats", "key_header", "key_seconds"), folded=True)
        yield from (ANSWERS, LOOKUP, VERDICTS, FALLBACK, TRIAL)

    def suggest(self, suggestion: Mapping[str, Any]) -> None:
        """Fills in a lookup and its marker, as if they had been typed."""
        filled = ActionForm(None, config={**self._shared, "actions": {"": {**self._own, **suggestion}}}, action="")
        self.initial.update({name: value for name, value in filled.initial.items() if name in PROOF_PATHS})
        self.unfolded = (LOOKUP, TRIAL, *([FALLBACK] if "fallback" in suggestion["lookup"] else []))

    def clean(self) -> None:
        super().clean()
        for name in _NAMING_ARGUMENTS if self.arguments else ():
            typed = self.cleaned_data.get(name) or []
            for path in fields_in(typed) if isinstance(typed, str) else typed:
                if path.partition(".")[0] not in self.arguments and name in self.changed_data:
                    self.add_error(name, f"It has no field “{path}”. It has {words.listed(self.arguments, most=30)}.")

    def own_settings(self) -> dict[str, Any]:
        own, typed = dict(self._own), self.cleaned_data
        before, after = _renamed(self.stored, "url", "path"), _renamed(self.settings(), "url", "path")
        if self.initial["reads"]:  # the page had no other fields
            after = {name: value for name, value in before.items() if name not in ("description", "resource_field")}
            after |= {name: typed[name] for name in ("description", "resource_field") if typed[name]}
        else:
            own["title"] = typed["title"] or None
        for name in before.keys() | after.keys():
            if after.get(name) != before.get(name):
                own[name] = after.get(name)
        if own.get("amount_field") and own != self._own:  # or a currency of its own would displace an inherited one
            own |= {name: after.get(name) for name in ("currency", "currency_field")}
        if (reads := typed.get("reads", False)) != self.initial["reads"]:
            own |= {"reads": reads or None, "method": self.method, "resource_field": after.get("resource_field")}
        if reads:
            own = {name: value for name, value in own.items() if name not in HttpConnector.writes_only}
        return {name: value for name, value in own.items() if value is not None or name in self._shared}

    def connector(self) -> HttpConnector:
        own = {name: value for name, value in self.own_settings().items() if name != "title"}
        if own.get("reads"):
            raise Invalid("must not be ticked for a lookup to be tried", field="reads")
        part = HttpConnector.for_action("", inherited(HttpConnector, self._shared, own), own)
        part.secrets = part.config.secrets
        return part

    def fields_by_path(self) -> dict[str, str]:
        paths = {"lookup.path": "lookup_url", "lookup.fallback.path": "fallback_url", "lookup": "lookup_url"}
        return super().fields_by_path() | paths | {"title": "title", "reads": "reads"}


def _renamed(settings: Mapping[str, Any], old: str, new: str) -> dict[str, Any]:
    """A copy in which each of the lookup's paths is under another name."""
    copied = copy.deepcopy(dict(settings))
    lookup = copied.get("lookup") or {}
    for query in lookup, lookup.get("fallback") or {}:
        if (query.get(old) or "").startswith("/"):
            query[new] = query.pop(old)
    return copied
