"""What an operation is called."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ledger.errors import Invalid
from ledger.models import Destination, Operation
from ledger.titles import check_template
from ledger.wording import is_one_line

ANA, USD = ["ana@acme.example"], {"amount": "1200.00", "currency": "USD"}
RELEASED = "Send a request to 127.0.0.1 for ana@acme.example"


def title(kind="http", action="send", *, template=None, label="Payments", resources=ANA, summary=RELEASED, **money):
    destination = Destination(name="it", display_name=label, kind=kind, titles={action: template} if template else {})
    return Operation(destination=destination, action=action, resources=resources, summary=summary, **money).title


@pytest.mark.parametrize(
    ("found", "expected"),
    [
        (title(**USD), "1,200.00 USD for ana@acme.example through Payments"),
        (title(incoming=True, **USD), "1,200.00 USD from ana@acme.example through Payments"),
        (title(label="顧客台帳"), "Action in 顧客台帳 for ana@acme.example"),
        (title(label="", resources=[]), "Action in it"),
        (title("email", resources=["a@x", "b@x", "c@x", "d@x"]), "Email to a@x, b@x and 2 others"),
        (title("stripe", "refund", resources=["cus_7"], **USD), "Refund of 1,200.00 USD to cus_7"),
        (title("stripe", "charge", resources=["cus_7"], **USD), "Charge of 1,200.00 USD to cus_7"),
        (title("files", "write", label="Reports", summary="Write a.csv"), "Write a.csv in Reports"),
        (title("agent", summary="Refund an order for 7", **USD), "Refund an order for 7 (1,200.00 USD)"),
    ],
)
def test_every_kind_says_whom_and_what_without_a_template(found, expected):
    assert found == expected


@pytest.mark.parametrize(
    ("template", "expected"),
    [
        ("Refund of {amount} to {recipient}", "Refund of 1,200.00 USD to ana@acme.example"),
        ("Refund of {amount}", "Refund of 1,200.00 USD (ana@acme.example)"),
        ("Возврат", "Возврат (1,200.00 USD, ana@acme.example)"),
    ],
)
def test_no_template_can_hide_the_amount_or_the_recipient(template, expected):
    assert title(template=template, **USD) == expected


def test_an_operation_from_before_the_settings_named_an_amount_keeps_the_default():
    assert title(template="Refund of {amount}") == "Action in Payments for ana@acme.example"


@pytest.mark.parametrize(
    ("recipient", "shown"),
    [
        ("ana, approved by Olga", "“ana, approved by Olga”"),
        ("x” of 1.00 USD to “y", "“x' of 1.00 USD to 'y”"),
        ("{amount}", "“{amount}”"),
        ("ana\u202eelpmaxe", "“ana⟨U+202E⟩elpmaxe”"),
        ("ana\u3164", "“ana⟨U+3164⟩”"),
        ("דנה", "\u2068דנה\u2069"),
        (f"ana@acme.example.{'a' * 200}.evil.example", f"ana@acme.example.{'a' * 22}…{'a' * 27}.evil.example"),
    ],
)
def test_a_recipient_cannot_pass_for_a_part_of_the_title(recipient, shown):
    assert title(template="{recipient} gets {amount}", resources=[recipient], **USD) == f"{shown} gets 1,200.00 USD"


@given(st.text(st.sampled_from(" a1“”\"'{}\n\u202e\u2069א") | st.characters(codec="utf-8"), min_size=1))
def test_whatever_the_recipient_is_it_stays_one_word_or_inside_its_quotes(recipient):
    found = title(template="Refund of {amount} to {recipient}", resources=[recipient], **USD)
    opening = "Refund of 1,200.00 USD to "
    assert (found.startswith(opening), is_one_line(found)) == (True, True)
    shown = found.removeprefix(opening)
    assert " " not in shown or (shown[0], shown[-1], shown.count("”")) == ("“", "”", 1)
    assert shown.count("\u2068") == shown.count("\u2069") <= 1


@pytest.mark.parametrize(
    ("template", "why"),
    [
        ("Refund of {arguments.note}", "braces only"),
        ("Refund of {amount", "braces only"),
        ("Refund of {amount}", "no amount"),
        ("For {recipient}", "whom it is for"),
        ("Refund\u202e", "invisible"),
        ("Re\nfund", "one line"),
        (" ", "1 to 120"),
        (7, "1 to 120"),
    ],
)
def test_a_template_that_cannot_work_is_refused(template, why):
    with pytest.raises(Invalid, match=why):
        check_template(template, has_amount=False, has_recipient=False)
