"""The form on which an owner says, for each tool of an MCP server, whether and how it may be used."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from django import forms
from django.forms import BoundField

from ledger.models import Account, Role
from ledger.wording import brief, reveal, spoken
from recovery.connectors.mcp_tools.listing import ServerTool
from recovery.engine.tool_lists.confirming import Answer, Choice, ListState, ToolState
from recovery.engine.tool_lists.models import ToolList

_CHOICES = [(Choice.ALLOW, "Allow"), (Choice.ASK, "Ask first"), (Choice.BLOCK, "Block")]
_GRANTED_CHOICES = [(Choice.AS_GRANTED, "As its grant says"), (Choice.BLOCK, "Block")]
_DAYS = [(365, "A year"), (90, "90 days"), (30, "30 days"), (7, "A week")]
_PLAIN_ARGUMENT = re.compile(r"[^.{}\x00-\x1f]{1,200}")  # one that a dotted path can name
_LOOKUP = ("lookup", "lookup_about", "lookup_test")
_FIELDS = ("choice", "reads", "resource_field", "repeats", "errors_have_no_effect", *_LOOKUP)
# A read never asks, so one that is to ask is stored as a write that can do no harm.
_ASKING_READ = {"reads": None, "repeats": "safe", "errors_have_no_effect": True}
_OF_WRITES = ("repeats", "errors_have_no_effect", "lookup", "key_fields", "amount_field", "currency_field", "currency")


@dataclass(frozen=True, kw_only=True)
class ShownTool:
    name: str
    words: str
    summary: str
    description: str
    news: str
    reads: bool
    choice: BoundField
    folded: list[BoundField]

    @property
    def has_errors(self) -> bool:
        return any(field.errors for field in self.folded)


class ToolsForm(forms.Form):
    """A tool's fields are named SETTING.ACTION."""

    shown = forms.CharField(widget=forms.HiddenInput)
    forecast = forms.CharField(required=False, widget=forms.HiddenInput)
    holder = forms.ModelChoiceField(Account.objects.none(), label="Who may use them", empty_label=None)
    days = forms.TypedChoiceField(label="For how long", choices=_DAYS, coerce=int)

    def __init__(self, data: Mapping[str, Any] | None, tool_list: ToolList, state: ListState, viewer: Account) -> None:
        super().__init__(data, initial={"shown": state.digest, "holder": viewer})
        self._list, self._tools = tool_list, state.tools
        self._reads = {each.tool.name: each for each in state.tools if _only_reads(each)}
        holder: Any = self.fields["holder"]
        holder.queryset = Account.objects.filter(is_active=True, role__in=(Role.AGENT, Role.OWNER)).order_by("name")
        holder.label_from_instance = lambda account: account.name
        if tool_list.agent_id or state.terms:
            del self.fields["holder"]
        if state.terms:
            del self.fields["days"]
        for each in state.tools:
            self.fields |= {f"{name}.{each.action}": field for name, field in self._fields_for(each).items()}

    def tools(self) -> list[ShownTool]:
        """Those that are new or changed come first."""
        return sorted(map(self._shown, self._tools), key=lambda each: not each.news)

    def clean(self) -> None:
        for each in self._tools:
            given = self._given(each)
            read = self._reads.get(given.get("lookup", ""))
            is_chosen = given.get("choice") != Choice.BLOCK and self._has_changed(each, *_LOOKUP)
            if read and is_chosen and (problem := self._lookup_problem(each, read)):
                self.add_error(f"lookup.{each.action}", problem)

    def answers(self) -> dict[str, Answer]:
        return {
            each.tool.name: Answer(Choice(self._given(each)["choice"]), self._settings(each)) for each in self._tools
        }

    def ask_again(self, what_goes: str, digest: str) -> None:
        self.data = self.data.copy()  # type: ignore[attr-defined]
        self.data["forecast"] = digest
        self.add_error(None, f"Not saved yet. {what_goes} To go ahead, press “Confirm” again.")

    def _fields_for(self, state: ToolState) -> dict[str, forms.Field]:
        tool, reads = state.tool, state.tool.name in self._reads
        settings = tool.suggested_settings() if state.settings is None else state.settings
        choice = state.choice or (Choice.ALLOW if reads else Choice.ASK)
        if choice is Choice.ALLOW and not reads and not self._list.is_answered(tool):
            choice = Choice.ASK
        choices = _GRANTED_CHOICES if state.is_granted_elsewhere else _CHOICES
        fields: dict[str, forms.Field] = {
            "choice": forms.ChoiceField(label=_words(tool), choices=choices, initial=choice, widget=forms.RadioSelect),
            "reads": _tick("It only reads, and changes nothing", reads),
        }
        if reads:
            return fields
        required = [(name, _spoken(name)) for name in _plain(tool.required)]
        fields |= {
            "resource_field": _select(
                "Which part of a request names the thing that it changes",
                [("", "None of them"), *required],
                settings.get("resource_field"),
                "While one is in doubt, only others for the same thing wait. A grant can also be narrowed by it.",
            ),
            "repeats": _tick("Doing it twice does no harm", settings.get("repeats") == "safe"),
            "errors_have_no_effect": _tick(
                "When it reports an error, nothing was changed, so do not ask me", settings.get("errors_have_no_effect")
            ),
        }
        return fields | (self._lookup_fields(tool, settings.get("lookup") or {}) if self._reads else {})

    def _lookup_fields(self, tool: ServerTool, lookup: Mapping[str, Any]) -> dict[str, forms.Field]:
        arguments = {f"{{arguments.{name}}}": _spoken(name) for name in _plain(list(tool.arguments))}
        renamed = [v for name, v in lookup.get("arguments", {}).items() if v != f"{{arguments.{name}}}"]
        tests = [
            (f"{test} {placeholder}", f"Its answer {verb} what was given as “{words}”")
            for test, verb in (("equals", "is exactly"), ("contains", "contains"))
            for placeholder, words in (arguments | _inner_texts(tool)).items()
        ]
        return {
            "lookup": _select(
                "If its answer is lost, check with",
                [("", "Nothing: ask me"), *((name, _words(each.tool)) for name, each in self._reads.items())],
                lookup.get("tool"),
            ),
            "lookup_about": _select(
                "What to check",
                [("", "The same thing"), *((each, f"What was given as “{arguments[each]}”") for each in arguments)],
                next((each for each in renamed if isinstance(each, str) and each in arguments), ""),
            ),
            "lookup_test": _select(
                "It has happened if",
                [("", "The check works, and failed before"), *tests],
                next((f"{test} {lookup[test]}" for test in ("equals", "contains") if lookup.get(test)), ""),
            ),
        }

    def _shown(self, state: ToolState) -> ShownTool:
        tool, answered = state.tool, self._list.answered
        news = "" if self._list.is_answered(tool) or not answered else "Changed" if tool.name in answered else "New"
        choice, *folded = (self[key] for name in _FIELDS if (key := f"{name}.{state.action}") in self.fields)
        return ShownTool(
            name=reveal(tool.name),
            words=_words(tool),
            summary=brief(reveal(" ".join(tool.description.split())), 160),
            description=reveal(tool.description),
            news=news,
            reads=tool.name in self._reads,
            choice=choice,
            folded=folded,
        )

    def _given(self, state: ToolState) -> dict[str, Any]:
        cleaned = self.cleaned_data
        return {name: cleaned[key] for name in _FIELDS if (key := f"{name}.{state.action}") in cleaned}

    def _has_changed(self, state: ToolState, *names: str) -> bool:
        """What is untouched stays as it is stored, which may be more than these fields can spell."""
        fields = [self[key] for name in names if (key := f"{name}.{state.action}") in self.fields]
        return state.settings is None or any(each.field.has_changed(each.initial, each.data) for each in fields)

    def _settings(self, state: ToolState) -> dict[str, Any]:
        given = self._given(state)
        if given["reads"] and given["choice"] == Choice.AS_GRANTED and not self._has_changed(state, "reads"):
            return {}
        if given["reads"]:
            return dict.fromkeys(_OF_WRITES) | (_ASKING_READ if given["choice"] == Choice.ASK else {"reads": True})
        settings = {
            "reads": None,
            "repeats": "safe" if given.get("repeats") else None,
            "errors_have_no_effect": given.get("errors_have_no_effect") or None,
        }
        if "resource_field" in given:
            settings["resource_field"] = given["resource_field"] or None
        if self._has_changed(state, *_LOOKUP):
            read = self._reads.get(given.get("lookup", ""))
            settings["lookup"] = read and _lookup(state.tool, read.tool, given)
        return settings

    def _lookup_problem(self, state: ToolState, read: ToolState) -> str:
        given, of_read = self._given(state), self._given(read)
        if not of_read.get("reads") or of_read.get("choice") in (Choice.BLOCK, Choice.ASK):
            return "That tool must be allowed, and only read."
        arguments = _lookup(state.tool, read.tool, given)["arguments"]
        if missing := [name for name in read.tool.required if name not in arguments]:
            return f"That tool needs “{_spoken(missing[0])}”, which this one does not have. Choose what to check."
        return ""


def _lookup(write: ServerTool, read: ServerTool, given: Mapping[str, Any]) -> dict[str, Any]:
    """The read gets the write's arguments of the same names, and the chosen one in place of its first own."""
    shared = _plain([name for name in read.arguments if name in write.arguments])
    arguments = {name: f"{{arguments.{name}}}" for name in shared}
    candidates = [name for name in read.required if name not in shared] + read.required + list(read.arguments)
    if given.get("lookup_about") and candidates:
        arguments[candidates[0]] = given["lookup_about"]
    test, _, placeholder = given.get("lookup_test", "").partition(" ")
    return {"tool": read.name, "arguments": arguments} | ({test: placeholder} if test else {})


def _inner_texts(tool: ServerTool) -> dict[str, str]:
    """By placeholder, the fields of each argument that is an object, or of the first of a list of objects."""
    found: dict[str, str] = {}
    for name in _plain(list(tool.arguments)):
        match tool.arguments[name]:
            case {"properties": dict(fields)}:
                path, whose = name, _spoken(name)
            case {"items": {"properties": dict(fields)}}:
                path, whose = f"{name}.0", f"the first of its {_spoken(name)}"
            case _:
                continue
        found |= {f"{{arguments.{path}.{each}}}": f"{_spoken(each)}, in {whose}" for each in _plain(list(fields))}
    return found


def _only_reads(state: ToolState) -> bool:
    settings, claims = state.settings, state.tool.claims_to_read
    if settings is None:
        return claims
    return bool(settings.get("reads")) or (claims and all(settings.get(k) == v for k, v in _ASKING_READ.items()))


def _plain(arguments: list[str]) -> list[str]:
    return [name for name in arguments if _PLAIN_ARGUMENT.fullmatch(name)]


def _spoken(name: str) -> str:
    return brief(reveal(spoken(name) or name))


def _words(tool: ServerTool) -> str:
    return _spoken(tool.name).capitalize()


def _tick(label: str, is_ticked: object) -> forms.BooleanField:
    return forms.BooleanField(label=label, required=False, initial=bool(is_ticked))


def _select(label: str, choices: list[tuple[str, str]], chosen: str | None, help_text: str = "") -> forms.ChoiceField:
    """It also offers what is stored, which may have been set through the API."""
    if chosen and chosen not in dict(choices):
        choices = [*choices, (chosen, chosen)]
    return forms.ChoiceField(label=label, choices=choices, initial=chosen or "", required=False, help_text=help_text)
