"""The fields of a web service's form that say where it lists what it holds."""

from typing import Any

from django import forms

from recovery.web.forms.base import SettingsForm, optional

_SETTINGS = """url records id_field operation_field time_field amount_field currency_field paging page_parameter
    next_field since_parameter until_parameter unix_time"""
LISTING_PATHS = {f"list_{name}": f"listing.{name}" for name in _SETTINGS.split()}
_PAGING = [
    ("", "Not chosen"),
    ("none", "It has no pages"),
    ("link", "A link to the next page"),
    ("cursor", "A cursor from the reply"),
    ("after", "The id of the last record"),
    ("page", "A page number"),
    ("offset", "An offset"),
]


class ListingFields(SettingsForm):
    list_url = optional("Address of the list", "On the same server. The fields that follow are those of its reply.")
    list_records = optional("Field with the records", "Such as data. Leave it empty if the reply is itself the list.")
    list_id_field = optional("A record's id")
    list_operation_field = optional("Field with Capyweb's id for it", "Where it keeps the Capyweb-Operation header.")
    list_time_field = optional("A record's time of creation")
    list_amount_field = optional("A record's amount")
    list_currency_field = optional("A record's currency")
    list_paging = forms.ChoiceField(label="What leads to the next page", choices=_PAGING, required=False)
    list_page_parameter = optional("Parameter that takes the cursor, id, number or offset")
    list_next_field = optional("Field with the link or cursor", "Leave it empty if the link is in a Link header.")
    list_since_parameter = optional("Parameter for the start of a period")
    list_until_parameter = optional("Parameter for the end of a period")
    list_unix_time = forms.TypedChoiceField(
        label="Those two take", choices=[("", "ISO 8601 times"), ("True", "Unix times")], coerce=bool, required=False
    )
    no_listing = forms.BooleanField(label="Remove the stored list", required=False)

    def __init__(self, *args: Any, **options: Any) -> None:
        super().__init__(*args, **options)
        if not self.stored.get("listing"):
            del self.fields["no_listing"]

    def settings(self) -> dict[str, Any]:
        settings = super().settings()
        if self.cleaned_data.get("no_listing"):
            del settings["listing"]
        return settings
