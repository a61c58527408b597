"""The connection to Redis."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import cache

from django.conf import settings
from redis import Redis
from redis.backoff import NoBackoff
from redis.exceptions import ConnectionError as ConnectionLost
from redis.retry import Retry

TIMEOUT_SECONDS = 2

_is_left_out = ContextVar("redis_is_left_out", default=False)


def client() -> Redis | None:
    """None in embedded mode. Replies are bytes."""
    return connect(settings.CREWKEEP_REDIS_URL) if settings.CREWKEEP_REDIS_URL and not _is_left_out.get() else None


@contextmanager
def left_out() -> Iterator[None]:
    """Work as embedded mode does, for a caller that has allowed for whatever Redis may hold."""
    token = _is_left_out.set(True)
    try:
        yield
    finally:
        _is_left_out.reset(token)


def key(*parts: object) -> str:
    return ":".join(["crewkeep", *map(str, parts)])


@cache
def connect(url: str) -> Redis:
    # One quick retry replaces a connection that a restart closed. Callers fall back to SQL after that.
    retry = Retry(NoBackoff(), retries=1, supported_errors=(ConnectionLost,))
    return Redis.from_url(url, socket_timeout=TIMEOUT_SECONDS, socket_connect_timeout=TIMEOUT_SECONDS, retry=retry)
