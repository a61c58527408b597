"""The life of a long-running process: it is asked to stop, repeats small actions, and tells others that it is alive.

A request to stop only sets a flag. Jobs look at it between steps, and hand themselves back at the next safe point.

With Redis, each process shows that it is alive by renewing an entry that lasts one lease. Without Redis, `serve` plays
every role and holds a lock.
"""

import logging
import mmap
import os
import signal
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

from django.conf import settings
from django.db import connection
from redis import RedisError

from memory import redis_server
from memory.database import OUTAGES
from memory.errors import first_line
from memory.jobs.job import Queue
from memory.jobs.locks import is_file_locked, servers_lock

logger = logging.getLogger(__name__)

WEB, BEAT = "web", "beat"
ROLES = frozenset({WEB, BEAT, *map(str, Queue)})
PRESENCE_KEY = redis_server.key("presence")

# Shared memory: SIGTERM reaches only a prefork worker's parent, and its forked children must see the flag.
_stop_flag = mmap.mmap(-1, 1)


def request_stop() -> None:
    _stop_flag[0] = 1


def stop_requested() -> bool:
    return bool(_stop_flag[0])


def withdraw_stop() -> None:
    _stop_flag[0] = 0


@contextmanager
def stopping_on_sigterm() -> Iterator[None]:
    """Turn SIGTERM into a request. Only the main thread can take signals."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    previous = signal.signal(signal.SIGTERM, lambda *_: request_stop())
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, previous)


@contextmanager
def every(seconds: float, action: Callable[[], object], *, name: str) -> Iterator[None]:
    """Call the action after each interval for as long as the block lasts. A failure costs only that one turn."""
    done = threading.Event()

    def repeat() -> None:
        while not done.wait(seconds):
            try:
                action()
            except (*OUTAGES, RedisError) as error:
                logger.warning("The %s missed a turn: %s", name, first_line(error))
            except Exception:
                logger.exception("The %s failed", name)
            finally:
                connection.close()

    threading.Thread(target=repeat, name=name, daemon=True).start()
    try:
        yield
    finally:
        done.set()


def running() -> frozenset[str]:
    """The roles that have a live process. Raises RedisError when Redis cannot say."""
    redis: Any = redis_server.client()
    if redis is None:
        return ROLES if is_file_locked("serve") else frozenset()
    entries = redis.zrangebyscore(PRESENCE_KEY, _now(redis), "+inf")
    return frozenset(entry.decode().partition(" ")[0] for entry in entries)


@contextmanager
def present(role: str) -> Iterator[None]:
    """Show this process as alive in the role, for as long as the block lasts."""
    with suppress(RedisError):
        announce(role)
    try:
        renewing = every(settings.CREWKEEP_LEASE_SECONDS / 4, partial(announce, role), name="presence signal")
        with servers_lock(), renewing:
            yield
    finally:
        withdraw(role)


def announce(role: str) -> None:
    redis: Any = redis_server.client()
    if redis is not None:
        time = _now(redis)
        redis.zadd(PRESENCE_KEY, {_entry(role): time + settings.CREWKEEP_LEASE_SECONDS})
        redis.zremrangebyscore(PRESENCE_KEY, "-inf", time)


def withdraw(role: str) -> None:
    if redis := redis_server.client():
        with suppress(RedisError):
            redis.zrem(PRESENCE_KEY, _entry(role))


def _entry(role: str) -> str:
    return f"{role} {socket.gethostname()} {os.getpid()}"


def _now(redis: Any) -> float:
    """By Redis's clock, which all machines share."""
    seconds, microseconds = redis.time()
    return seconds + microseconds / 1e6
