"""The soak's random kills and freezes."""

import random
import time
from collections.abc import Sequence

import psutil
import psycopg

from capyweb.drill import injecting, throwaway
from capyweb.drill.injecting import DidNotLand
from capyweb.drill.instance import Instance, Role
from capyweb.up.children import Child
from recovery.drills.soak import Injection

# Pool processes are hit most. They are where a duplicate would come from, and they cost least to replace.
_WEIGHTS = {
    "sender": 50,
    "agent process": 10,
    "recovery process": 12,
    "agent worker": 7,
    "recovery worker": 3,
    "web": 8,
    "sweeper": 4,
    "redis": 3,
    "postgresql": 3,
}
_LIVE = "SELECT pid FROM recovery_worker w WHERE lease_until > now() AND "
_POOL = {
    "sender": _LIVE + "EXISTS (SELECT FROM ledger_attempt WHERE worker = w.id AND ending = '')",
    "agent process": _LIVE + "job = 'agent'",
    "recovery process": _LIVE + "job = 'recovery'",
}
_ROLES: dict[str, Role] = {
    "agent worker": "agent",
    "recovery worker": "recovery",
    "web": "web",
    "sweeper": "sweeper",
    "redis": "redis",
    "postgresql": "postgresql",
}
_FROZEN_SHARE = 0.35
_LONGEST_FREEZE = 15  # well past the lease of 8 s, so that some wake to find their task taken over


class Chaos:
    """The seed fixes the order of the faults. Where each finds the instance is a matter of timing."""

    def __init__(self, instance: Instance, extras: Sequence[Child], *, seed: int) -> None:
        self._instance, self._extras = instance, extras
        self._plan, self._chance = random.Random(seed), random.Random(seed + 1)
        self._next = self._draw()
        self._frozen: dict[psutil.Process, float] = {}
        self._tried_since: float | None = None

    def strike(self) -> Injection | None:
        """None if the fault that is next had no victim just now. After some seconds of that it gives way to another."""
        target, seconds = self._next
        self._tried_since = self._tried_since or time.monotonic()
        try:
            injection = self._inject(target, seconds)
        except (DidNotLand, psycopg.OperationalError):
            injection = None
        if injection or time.monotonic() - self._tried_since > 3:
            self._next, self._tried_since = self._draw(), None
        return injection

    def thaw(self, *, everything: bool = False) -> None:
        for process, until in list(self._frozen.items()):
            if everything or until <= time.monotonic():
                injecting.thaw(process)
                del self._frozen[process]

    def _draw(self) -> tuple[str, float | None]:
        (target,) = self._plan.choices(list(_WEIGHTS), list(_WEIGHTS.values()))
        seconds = round(self._plan.uniform(0.5, _LONGEST_FREEZE), 1)
        # The soak itself must be able to ask PostgreSQL who is sending.
        return target, seconds if self._plan.random() < _FROZEN_SHARE and target != "postgresql" else None

    def _inject(self, target: str, seconds: float | None) -> Injection:
        pids = [pid for pid in self._candidates(target) if all(pid != each.pid for each in self._frozen)]
        if not pids:
            raise DidNotLand
        victim = injecting.ours(self._chance.choice(pids))
        if seconds is None:
            injecting.kill(victim)
        else:
            injecting.freeze(victim)
            self._frozen[victim] = time.monotonic() + seconds
        return Injection(target=target, pid=victim.pid, frozen_seconds=seconds)

    def _candidates(self, target: str) -> list[int]:
        if target in _POOL:
            with throwaway.connect(self._instance) as database:
                return [pid for (pid,) in database.execute(_POOL[target].encode())]
        extras = [each.process for each in self._extras if each.name.lower().startswith(target)]
        own = self._instance.processes(_ROLES[target])[:1]
        return [each.pid for each in own] + [each.pid for each in extras if each and each.poll() is None]
