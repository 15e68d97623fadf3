from tests.recovery.notify.conftest import receiver  # noqa: F401
