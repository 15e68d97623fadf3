"""Codes from an authenticator app (RFC 6238), and the recovery codes that stand in for a lost phone.

django-otp's own devices keep their keys and recovery codes in the clear, so only its algorithm is used.
"""

import base64
import math
import re
import secrets
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import F
from django_otp.oath import TOTP  # type: ignore[import-untyped]

from ledger import accounts, clock, events, vault
from ledger.errors import Conflict, Forbidden, Invalid
from ledger.models import Account, SecondFactor

_RECOVERY_CODES = 10
_RECOVERY_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"  # none that is mistaken for another on paper
_FAILURES_BEFORE_WAITING = 5
# The wait doubles from a minute. At one guess an hour, a year of guessing has under three chances in a hundred.
_LONGEST_WAIT_MINUTES = 60


def is_on(account: Account) -> bool:
    return SecondFactor.objects.filter(account=account).exists()


def new_key() -> str:
    return base64.b32encode(secrets.token_bytes(20)).decode()


@transaction.atomic
def turn_on(account: Account, *, key: str, code: str) -> list[str]:
    """Returns the recovery codes, of which only fingerprints are kept. Ends the sessions that gave no code."""
    accounts.lock(account.id)
    if is_on(account):
        raise Conflict("Two-step sign-in is already on.")
    step = _step_of(_tidied(code), key, after=0, now=clock.now())
    if step is None:
        raise Invalid("that is not the code that the app should show now. Check the phone's clock", field="code")
    codes = [_new_recovery_code() for _ in range(_RECOVERY_CODES)]
    SecondFactor.objects.create(
        account=account,
        encrypted_key=vault.encrypt(key),
        last_step=step,
        recovery_fingerprints=[vault.fingerprint(_tidied(each)) for each in codes],
    )
    Account.objects.filter(id=account.id).update(session_number=F("session_number") + 1)
    account.refresh_from_db(fields=["session_number"])
    events.record("account.second_factor_on", by=account, account=account.name)
    return codes


@transaction.atomic
def turn_off(account: Account, *, by: Account | None) -> None:
    if SecondFactor.objects.filter(account=account).delete()[0]:
        events.record("account.second_factor_off", by=by, account=account.name)


def end_wait(account: Account) -> None:
    SecondFactor.objects.filter(account=account).update(failures=0, locked_until=None)


def verify(account: Account, code: str) -> None:
    """Uses the code up. Call it outside any transaction: a failure must be counted although it raises."""
    with transaction.atomic(durable=True):
        factor = SecondFactor.objects.select_for_update().filter(account=account).first()
        if factor is None:
            raise Conflict("Two-step sign-in has just been turned off for you. Sign in again.")
        now = clock.now()
        if factor.locked_until and factor.locked_until > now:
            minutes = math.ceil((factor.locked_until - now) / timedelta(minutes=1))
            raise Forbidden(f"Too many wrong codes. Try again in {minutes} minute{'' if minutes == 1 else 's'}.")
        accepted = _use(factor, _tidied(code), now)
        factor.failures = 0 if accepted else factor.failures + 1
        if (excess := factor.failures - _FAILURES_BEFORE_WAITING) >= 0:
            factor.locked_until = now + timedelta(minutes=min(2**excess, _LONGEST_WAIT_MINUTES))
        factor.save()
    if not accepted:
        raise Invalid("that code is wrong, or has been used. Wait for the app's next one", field="code")


def _use(factor: SecondFactor, code: str, now: datetime) -> bool:
    if step := _step_of(code, vault.decrypt(factor.encrypted_key), after=factor.last_step, now=now):
        factor.last_step = step
        return True
    if (fingerprint := vault.fingerprint(code)) in factor.recovery_fingerprints:
        factor.recovery_fingerprints.remove(fingerprint)
        account, left = factor.account, len(factor.recovery_fingerprints)
        events.record("account.recovery_code_used", by=account, account=account.name, left=left)
        return True
    return False


def _step_of(code: str, key: str, *, after: int, now: datetime) -> int | None:
    """The half minute that the code belongs to. One either side of now allows for typing and for a phone's clock."""
    totp = TOTP(base64.b32decode(key))
    totp.time = now.timestamp()
    if re.fullmatch(r"\d{6}", code) and totp.verify(int(code), tolerance=1, min_t=after + 1):
        return int(totp.t())
    return None


def _new_recovery_code() -> str:
    return "-".join("".join(secrets.choice(_RECOVERY_LETTERS) for _ in range(5)) for _ in range(2))


def _tidied(code: str) -> str:
    return re.sub(r"[\s-]", "", code).lower()
