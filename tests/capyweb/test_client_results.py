"""What a repeat of a guarded function returns."""

import json
from dataclasses import dataclass
from datetime import UTC, date, datetime
from decimal import Decimal

import pytest
from pydantic import BaseModel, Field

from capyweb.client import NotSaved, _results

PNG = b"\x89PNG\xff\0"
TOO_LARGE = NotSaved("the result is larger than 4 MiB")


class Label(BaseModel):
    tracking: str = Field(alias="trackingNumber")
    day: date
    png: bytes


@dataclass
class Parcel:
    labels: dict[int, Label]


def returning(declared):
    def function(): ...

    function.__annotations__ = {"return": declared} if declared else {}
    return function


def repeated(result, declared=None):
    saved = _results.save(result, returning(declared))
    assert len(saved.encode()) <= 4 * 2**20
    json.loads(saved, parse_constant=pytest.fail)
    return _results.restore(saved, returning(declared))


@pytest.mark.parametrize(
    "result",
    [
        None,
        PNG,
        b"plain",
        {"tracking": "ZX-1042", "png": PNG, "pages": [{"raw": b""}]},
        {1: "a", "1": "b", None: "c", (2, (3, b"\xff")): "d"},
        [float("nan"), float("-inf"), 1.5],
        {"name\udcff": "report\udc80.txt", "nul": "\0"},
        {"$capyweb": "bytes", "base64": "AA=="},
        [2**3000],
        ("ZX-1042", PNG),
        {"sum": Decimal("19.90"), "on": date(2026, 11, 30), "at": datetime(2026, 11, 30, 9, tzinfo=UTC), "ids": {7}},
    ],
    ids=lambda result: ascii(result)[:30],
)
def test_a_result_comes_back_as_it_was(result):
    assert repr(repeated(result)) == repr(result)


def test_a_result_with_bytes_comes_back_as_its_declared_type():
    parcel = Parcel({7: Label(trackingNumber="ZX-1042", day=date(2026, 11, 30), png=PNG)})
    assert repeated(parcel, Parcel) == parcel
    assert repeated(("ZX-1042", PNG), tuple[str, bytes]) == ("ZX-1042", PNG)


def test_what_json_can_hold_is_saved_as_plain_json():
    assert (
        _results.save({"id": "é", "on": date(2026, 11, 30), "n": (1,)}) == '{"id": "é", "on": "2026-11-30", "n": [1]}'
    )


def test_a_part_that_cannot_be_saved_is_marked_and_costs_no_other():
    class Broken:
        def __repr__(self):
            raise RuntimeError

    result = {"id": 7, "lines": (line for line in "ab"), "broken": Broken()}
    result["itself"] = result
    again = repeated(result)
    assert (again.pop("id"), {type(each) for each in again.values()}, len(again)) == (7, {NotSaved}, 3)
    assert list(result["lines"]) == ["a", "b"]


def test_saving_a_result_does_not_use_up_a_stream_inside_it():
    class Download(BaseModel):
        lines: object

    for download in Download(lines=iter("ab")), Parcel(iter("ab")):
        (saved,), (stream,) = repeated(download).values(), vars(download).values()
        assert (type(saved), list(stream)) == (NotSaved, ["a", "b"])


def test_of_a_result_that_is_too_large_only_the_largest_parts_are_left_out(caplog):
    large = b"\xff" * 5_000_000
    again = repeated({"id": 7, "files": {1: large, 2: PNG, 3: large}})
    assert again == {"id": 7, "files": {1: TOO_LARGE, 2: PNG, 3: TOO_LARGE}}
    assert repeated("x" * 5_000_000, str) == repeated(["x" * 50] * 100_000) == TOO_LARGE
    assert "was not saved" in caplog.text


@pytest.mark.parametrize(
    ("saved", "declared", "result"),
    [
        ('"plain"', bytes, b"plain"),
        ('{"1": "2026-11-30"}', dict[int, date], {1: date(2026, 11, 30)}),
        ("[Infinity]", None, [float("inf")]),
        ('{"$capyweb": "bytes"}', None, {"$capyweb": "bytes"}),
        ("not JSON", None, "not JSON"),
        ("", dict, None),
    ],
)
def test_an_answer_that_was_saved_without_tags_is_read(saved, declared, result):
    assert _results.restore(saved, returning(declared)) == result
