"""The part of a task's form that says what to do when it goes wrong."""

from typing import Any

from django import forms

from recovery.agent.escalation.declared import REPAIRS, Escalation, Rescuer
from recovery.agent.escalation.models import Remedy
from recovery.agent.models import Fault
from recovery.web.forms.base import Section, lines, plain

_BUDGET = {
    "turns": "At most this many replies of that model",
    "tokens": "At most this many tokens of that model",
    "seconds": "At most this many seconds of that model's time",
}
_FIELD_OF = {Remedy.WAIT: "wait_seconds", Remedy.FETCH: "fetch_again", Remedy.TELL: "instruction"}

SECTION = Section(
    "If it goes wrong",
    (*_FIELD_OF.values(), "instruct_on", "times", "rescuer", *(f"rescue_{name}" for name in _BUDGET), "task_class"),
    folded=True,
)


def fields(models: list[tuple[str, str]]) -> dict[str, forms.Field]:
    return {
        "wait_seconds": forms.IntegerField(
            label="Wait so many seconds, and try again",
            required=False,
            help_text="If the model is down, or a file cannot be read.",
        ),
        "fetch_again": forms.BooleanField(label="Read its files again from where they came", required=False),
        "instruction": lines(label="Tell the model this"),
        "instruct_on": forms.MultipleChoiceField(
            label="Tell it when",
            required=False,
            choices=[(fault.value, fault.label) for fault in REPAIRS[Remedy.TELL]],
            initial=[Fault.CHECK.value],
            widget=forms.CheckboxSelectMultiple,
        ),
        "times": forms.IntegerField(label="Try each of those this many times", required=False, initial=1),
        "rescuer": forms.ChoiceField(
            label="Then call this model to the rescue",
            required=False,
            choices=[("", "None"), *models],
            help_text="It works under the same grant, and the limits below. It never decides in your place.",
        ),
        **{
            f"rescue_{name}": forms.IntegerField(
                label=label, required=False, initial=Rescuer.model_fields[name].default
            )
            for name, label in _BUDGET.items()
        },
        "task_class": forms.RegexField(
            r"\A[A-Za-z0-9][A-Za-z0-9_-]*\Z",
            label="Kind of task",
            required=False,
            strip=True,
            max_length=48,
            error_messages={"invalid": "Use only Latin letters, digits, - and _, such as monthly-report."},
            widget=plain(placeholder=Escalation().task_class),
            help_text="A short name that similar tasks share, to compare when a rescue pays.",
        ),
    }


def request(data: dict[str, Any]) -> dict[str, Any] | None:
    budget = _given({name: data[f"rescue_{name}"] for name in _BUDGET})
    rescuer = {"model": data["rescuer"], **budget} if data["rescuer"] else None
    return _given({"task_class": data["task_class"], "steps": _steps(data), "rescuer": rescuer}) or None


def paths(data: dict[str, Any]) -> dict[str, str]:
    found = {f"rescuer.{name}": f"rescue_{name}" for name in _BUDGET} | {
        "rescuer": "rescuer",
        "task_class": "task_class",
    }
    for position, step in enumerate(_steps(data)):
        at = f"steps.{position}"
        found |= {at: _FIELD_OF[step["do"]], f"{at}.times": "times", f"{at}.faults": "instruct_on"}
    return {f"escalation.{path}": name for path, name in found.items()}


def _steps(data: dict[str, Any]) -> list[dict[str, Any]]:
    details: dict[Remedy, dict[str, Any]] = {
        Remedy.WAIT: {"seconds": data["wait_seconds"]},
        Remedy.FETCH: {},
        Remedy.TELL: {"text": data["instruction"].replace("\r\n", "\n"), "faults": data["instruct_on"]},
    }
    return [
        {"do": remedy, "faults": list(REPAIRS[remedy]), **details[remedy], **_given({"times": data["times"]})}
        for remedy, name in _FIELD_OF.items()
        if data[name]
    ]


def _given(values: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in values.items() if value not in (None, "", [])}
