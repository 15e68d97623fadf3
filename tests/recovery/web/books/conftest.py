from tests.recovery.reconcile.books.conftest import payouts  # noqa: F401
