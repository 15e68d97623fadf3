import pytest

from tests.servers.payouts import Payouts


@pytest.fixture
def payouts():
    with Payouts() as payouts:
        yield payouts
