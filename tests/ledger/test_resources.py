import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ledger.grants.resources import Budget, Patterns, TooIntricate, overlap


def matches(pattern, resource):
    return Patterns([pattern]).match(resource, Budget())


@pytest.mark.parametrize(
    ("pattern", "resource"),
    [
        ("*", "anything, at all"),
        ("*@acme.example", "ana@acme.example"),
        ("*@acme.example", "Ana+reports@ACME.example"),
        ("*@*.acme.example", "ana@eu.acme.example"),
        ("*@acme.example", "ана@acme.example"),
        ("cus_*", "cus_123"),
        ("reports/*", "reports/November (final).pdf"),
        ("reports/**", "reports/2026/11.pdf"),
        ("a,b", "a,b"),
        ("[a]?", "[a]?"),
    ],
)
def test_a_pattern_covers(pattern, resource):
    assert matches(pattern, resource)


@pytest.mark.parametrize(
    ("pattern", "resource"),
    [
        ("*@acme.example", "eve@evil.example, ana@acme.example"),
        ("*@acme.example", "eve@evil.example ana@acme.example"),
        ("*@acme.example", "eve@evil.example\nana@acme.example"),
        ("*@acme.example", "eve@evil.example@acme.example"),
        ("*@acme.example", "eve%evil.example@acme.example"),
        ("*@acme.example", "https://evil.example/?@acme.example"),
        ("*@acme.example", "ana@acme.example.evil.example"),
        ("*@acme.example", "ana@notacme.example"),
        ("*@acme.example", "ana@acme.example\n"),
        ("*@acme.example", "ana@аcme.example"),
        ("*@kim.example", "ana@\u212aim.example"),
        ("cus_*", "cus_1,acct_2"),
        ("cus_a", "cus_A"),
        ("reports/*", "reports/2026/11.pdf"),
        ("reports/**", "reports/../payroll"),
        ("reports/**", "reports/..\\payroll"),
        ("[a]?", "ab"),
        ("*a" * 200 + "b", "a" * 1000),
    ],
    ids=lambda text: text[:40],
)
def test_a_pattern_does_not_cover(pattern, resource):
    assert not matches(pattern, resource)


def test_operations_overlap_if_they_share_a_resource_or_one_names_none():
    assert overlap(["a@x.example", "b@x.example"], ["B@x.example"])
    assert overlap([], ["a@x.example"])
    assert not overlap(["a@x.example"], ["b@x.example"])


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.text("ab*/,", min_size=2, max_size=7), max_size=3), st.text("ab/,", min_size=1, max_size=7))
def test_patterns_match_what_their_regular_expressions_would(patterns, resource):
    wildcards = {"*": "[^/,]*", "**": "[^,]*"}
    expressions = [re.sub(r"\*\*?", lambda found: wildcards[found[0]], each) for each in patterns]
    assert Patterns(patterns).match(resource, Budget()) == any(re.fullmatch(each, resource) for each in expressions)


@pytest.mark.parametrize("pattern", ["Ana@{}.example", "*@{}.example", "*@*.{}.example", "ana@eu.{}.*"])
def test_a_thousand_addresses_against_a_thousand_patterns_are_well_within_the_budget(pattern):
    names = [f"{'x' * (n % 40)}{n}" for n in range(1000)]
    patterns, budget = Patterns(map(pattern.format, names)), Budget(100_000)
    address = pattern.lower().replace("*@", "ana@").replace("*", "eu")
    assert all(patterns.match(address.format(name), budget) for name in names)


def test_matching_gives_up_when_its_budget_is_spent():
    with pytest.raises(TooIntricate):
        Patterns("*a" * 200 + f"*{chr(256 + n)}*" for n in range(1000)).match("a" * 500, Budget())
