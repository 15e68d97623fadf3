from tests.recovery.books.conftest import payouts  # noqa: F401
