from hypothesis import given, settings
from hypothesis import strategies as st

from ledger import inputs
from ledger.errors import Invalid
from ledger.grants import narrowing
from ledger.grants.terms import Terms
from tests.ledger.test_resources import matches


def spelled(*pieces):
    return st.lists(st.sampled_from(pieces), min_size=1, max_size=4).map("".join)


def allowing(pattern):
    allow = [{"destination": "shop", "action": "send", "resources": [pattern]}]
    return inputs.parse(Terms, {"allow": allow, "expires_at": "2030-01-01T00:00:00Z"})


def is_accepted(new, old):
    try:
        narrowing.require_no_wider(allowing(new), allowing(old))
    except Invalid:
        return False
    return True


@settings(derandomize=True, max_examples=300, deadline=None)
@given(
    old=spelled("a/", "a", "@b", "*", "**"),
    new=spelled("a/", "a", "@b", "*", "**"),
    filler=spelled("a", "A", "/", ".."),
)
def test_what_passes_as_narrower_matches_nothing_new(old, new, filler):
    resource = new.replace("**", filler).replace("*", filler)
    if is_accepted(new, old) and matches(new, resource):
        assert matches(old, resource)


def test_the_usual_ways_of_narrowing_are_accepted():
    pairs = [("ana@acme.example", "*@acme.example"), ("reports/2026/*", "reports/**"), ("*@acme.example", "*")]
    assert all(is_accepted(new, old) and not is_accepted(old, new) for new, old in pairs)
