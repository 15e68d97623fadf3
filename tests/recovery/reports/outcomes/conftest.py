from tests.recovery.agent.conftest import desk  # noqa: F401
from tests.recovery.agent.escalation.conftest import rescuer  # noqa: F401
