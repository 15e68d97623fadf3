from tests.recovery.agent.conftest import desk  # noqa: F401
