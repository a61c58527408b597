"""Counts what a caller does within a window of time.

Each process counts for itself, and in Redis for all of them. The higher count holds, so a limit never lapses while
Redis is unset, down or newly empty.
"""

import hashlib
import math
import threading
import time
from dataclasses import dataclass
from typing import NamedTuple

from django.conf import settings
from django.contrib.auth.models import User
from django.core.cache.backends.locmem import LocMemCache
from django.utils.translation import ngettext
from redis import RedisError

from memory import redis_server
from memory.errors import CrewkeepError, TooLarge
from memory.outages import is_down, mark_down


class RateLimited(CrewkeepError):
    def __init__(self, seconds: int) -> None:
        self.seconds = seconds
        advice = ngettext("Try again in %(seconds)d second.", "Try again in %(seconds)d seconds.", seconds)
        super().__init__(advice % {"seconds": seconds})


class RateWindow(NamedTuple):
    used: int
    ends: float


class Counters:
    def __init__(self) -> None:
        self.local = LocMemCache("rates", {"OPTIONS": {"MAX_ENTRIES": 100_000}})
        self.lock = threading.Lock()

    def add(self, key: str, amount: int, seconds: int) -> RateWindow:
        here = self.add_here(key, amount, seconds)
        return max(here, self.add_in_redis(key, amount, seconds) or here)

    def add_here(self, key: str, amount: int, seconds: int) -> RateWindow:
        with self.lock:
            used, ends = self.local.get(key) or RateWindow(0, time.time() + seconds)
            window = RateWindow(used + amount, ends)
            self.local.set(key, window, ends - time.time())
        return window

    def add_in_redis(self, key: str, amount: int, seconds: int) -> RateWindow | None:
        redis = redis_server.client()
        if redis is None or is_down("redis"):
            return None
        try:
            with redis.pipeline() as steps:
                steps.set(key, 0, ex=seconds, nx=True)
                steps.incrby(key, amount)
                steps.pttl(key)
                _, used, left_ms = steps.execute()
        except RedisError as error:
            mark_down("redis", f"Rate limits are counted in each process alone, because Redis failed: {error}")
            return None
        return RateWindow(used, time.time() + left_ms / 1000)


counters = Counters()


@dataclass(frozen=True)
class Allowance:
    """`most` uses in `seconds`, from the first of them. A `most` of 0 is no limit."""

    subject: tuple[object, ...]
    most: int
    seconds: int = 60

    def spend(self, uses: int = 1) -> None:
        if not self.most:
            return
        window = counters.add(self.key, uses, self.seconds)
        if window.used > self.most:
            raise RateLimited(max(math.ceil(window.ends - time.time()), 1))

    def refund(self) -> None:
        if self.most:
            counters.add(self.key, -1, self.seconds)

    @property
    def key(self) -> str:
        # Hashed, so that no name or address is kept.
        return redis_server.key("rate", hashlib.sha256(ascii(self.subject).encode()).hexdigest()[:32])


def count_request(*caller: object) -> None:
    Allowance(("requests", *caller), settings.CREWKEEP_REQUESTS_PER_MINUTE).spend()


def count_run(user: User, runs: int = 1) -> None:
    most = settings.CREWKEEP_RUNS_PER_MINUTE
    if most and runs > most:
        raise TooLarge(f"The list has {runs:,} items, and CREWKEEP_RUNS_PER_MINUTE allows {most:,}.")
    Allowance(("runs", user.pk), most).spend(runs)
