"""The fields for what people call a destination or a model, and a destination's actions."""

from django import forms

from ledger.services import LONGEST_DISPLAY_NAME
from ledger.titles import AMOUNT, LONGEST_TEMPLATE, RECIPIENT
from recovery.web.forms.base import Section, SectionedForm


def name_field(help_text: str = "Whatever you call it, in any language. You can change it later.") -> forms.CharField:
    widget = forms.TextInput({"dir": "auto", "autocomplete": "off"})
    return forms.CharField(max_length=LONGEST_DISPLAY_NAME, widget=widget, help_text=help_text)


def title_field() -> forms.CharField:
    return forms.CharField(
        label="What to call each action",
        required=False,
        max_length=LONGEST_TEMPLATE,
        widget=forms.TextInput({"dir": "auto", "autocomplete": "off"}),
        help_text=f"Such as “Refund”. Capyweb adds any amount, and whom it is for. To place them yourself, write "
        f"“Refund of {AMOUNT} to {RECIPIENT}”.",
    )


class RenameForm(SectionedForm):
    layout = (Section("", ("name", "title")),)

    name = name_field("Changing it sends nothing, and disturbs no work.")


class RetitleForm(RenameForm):
    title = title_field()
