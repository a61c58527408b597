"""Which long-running processes are alive.

With Redis, each process renews an entry that lasts one lease. Without it, `serve` plays every role and holds a lock.
"""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from django.conf import settings
from redis import RedisError

from memory import redis_server
from memory.jobs.job import Queue
from memory.jobs.locks import is_file_locked, servers_lock
from memory.jobs.repeating import every

WEB, BEAT = "web", "beat"
ROLES = frozenset({WEB, BEAT, *map(str, Queue)})
KEY = redis_server.key("presence")


def running() -> frozenset[str]:
    """The roles that have a live process. Raises RedisError when Redis cannot say."""
    redis: Any = redis_server.client()
    if redis is None:
        return ROLES if is_file_locked("serve") else frozenset()
    return frozenset(entry.decode().partition(" ")[0] for entry in redis.zrangebyscore(KEY, now(redis), "+inf"))


def announce(role: str) -> None:
    redis: Any = redis_server.client()
    if redis is not None:
        time = now(redis)
        redis.zadd(KEY, {entry(role): time + settings.CREWKEEP_LEASE_SECONDS})
        redis.zremrangebyscore(KEY, "-inf", time)


def withdraw(role: str) -> None:
    if redis := redis_server.client():
        with suppress(RedisError):
            redis.zrem(KEY, entry(role))


@contextmanager
def present(role: str) -> Iterator[None]:
    with suppress(RedisError):
        announce(role)
    try:
        renewing = every(settings.CREWKEEP_LEASE_SECONDS / 4, partial(announce, role), name="presence signal")
        with servers_lock(), renewing:
            yield
    finally:
        withdraw(role)


def entry(role: str) -> str:
    return f"{role} {socket.gethostname()} {os.getpid()}"


def now(redis: Any) -> float:
    """By Redis's clock, which all machines share."""
    seconds, microseconds = redis.time()
    return seconds + microseconds / 1e6
