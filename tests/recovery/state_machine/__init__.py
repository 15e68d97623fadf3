import pytest

pytest.register_assert_rewrite("tests.recovery.state_machine.machine")
