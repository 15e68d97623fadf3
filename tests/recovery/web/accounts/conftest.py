"""Its imports are late, because pytest may load this file before Django is set up."""

import pytest
from django.test import override_settings


@pytest.fixture
def olga(world):
    """The owner, with a password that is quick to check and no wrong guesses behind her."""
    from axes.models import AccessAttempt

    from tests.recovery.web.accounts.visits import person

    AccessAttempt.objects.all().delete()
    with override_settings(PASSWORD_HASHERS=["django.contrib.auth.hashers.MD5PasswordHasher"]):
        world.owner = person("olga", "owner")
        yield world.owner


@pytest.fixture
def mail_server(world):
    """Enough of an email channel for mail to reach the outbox."""
    from tests.recovery.notify.scenes import add

    settings = {"host": "127.0.0.1", "security": "none", "sender": "capyweb@firm.example", "to": "team@firm.example"}
    return add(world, "email", settings, name="mail")
