import os
import re
import resource

import pytest

from ledger import exact_json
from ledger.errors import Invalid
from recovery.runtime import bounded

LIMITS = bounded.Limits(seconds=1, megabytes=200, at_once=1)


def test_the_limits_bind_the_call_and_not_its_caller():
    before = resource.getrlimit(resource.RLIMIT_AS)
    assert bounded.call(LIMITS, resource.getrlimit, resource.RLIMIT_AS)[0] == 200 << 20
    assert resource.getrlimit(resource.RLIMIT_AS) == before


def test_a_rejection_reaches_the_caller_with_its_field():
    with pytest.raises(Invalid, match=r"^a: holds half of a surrogate pair"):
        bounded.call(LIMITS, exact_json.loads, r'{"a": "\ud800"}')


@pytest.mark.parametrize(
    ("work", "needs"),
    [((re.match, "(a+)+$", "a" * 60 + "b"), "1 s"), ((bytearray, 1 << 30), "200 MB"), ((os.abort,), "200 MB")],
)
def test_a_call_ends_at_its_limit(work, needs):
    with pytest.raises(bounded.Exceeded, match=needs):
        bounded.call(LIMITS, *work)


def test_a_fault_of_ours_is_not_blamed_on_the_input():
    with pytest.raises(RuntimeError, match="int ended with 1"):
        bounded.call(LIMITS, int, "a")
