"""What the client does before it calls anyone. The rest is in tests/interop."""

from dataclasses import dataclass
from datetime import date
from types import SimpleNamespace

import pytest

from capyweb.client import Capyweb, _keys, _values


def test_a_key_that_names_no_argument_is_refused_when_the_function_is_defined():
    with pytest.raises(TypeError, match=r"no argument of the function: \{ordr.id\}"):
        Capyweb(token="capy_unused").guard("refunds", key="refund/{ordr.id}")(lambda order: None)


def test_a_key_is_made_of_text_numbers_and_dates():
    arguments = {"order": SimpleNamespace(id=7), "to": ["ana"], "day": date(2026, 11, 30)}
    assert _keys.fill_in("{order.id}/{to[0]}/{day:%Y-%m}", arguments) == "7/ana/2026-11"


@pytest.mark.parametrize("value", [object(), {"ana", "bob"}, "a method".upper, None])
def test_a_key_that_could_read_differently_after_a_restart_is_refused(value):
    with pytest.raises(TypeError, match="after a restart"):
        _keys.fill_in("refund/{order!s}", {"order": value})


def test_a_set_is_proposed_in_the_same_order_by_every_process():
    assert _values.arguments_as_json({"mail": {"to": set("hgfedcba")}}) == {"mail": {"to": list("abcdefgh")}}


def test_bytes_are_proposed_as_text_where_they_are_text_and_otherwise_in_base64():
    @dataclass
    class Scan:
        pages: list

    tagged = {"$capyweb": "bytes", "base64": "/wA="}
    given = {"note": b"hello", "png": b"\xff\0", "scan": Scan([b"one", bytearray(b"\xff\0")])}
    assert _values.arguments_as_json(given) == {"note": "hello", "png": tagged, "scan": {"pages": ["one", tagged]}}


@pytest.mark.parametrize("value", [float("nan"), "\ud800", [b"\xff", object()], iter("ab")])
def test_an_argument_that_cannot_be_shown_to_the_owner_is_refused_by_name(value):
    with pytest.raises(TypeError, match="The argument amount"):
        _values.arguments_as_json({"amount": value})
