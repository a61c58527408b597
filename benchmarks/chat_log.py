"""Logging through the Redis Stream against one commit a row, on PostgreSQL and on Redis with its append-only file."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

from django.conf import settings

from benchmarks.databases import new_postgresql, using
from benchmarks.harness import Figure, Skipped, interleaved_medians
from memory.chats.conversations import get_conversation, store_messages
from memory.chats.entries import Entry
from memory.chats.log import flush, log_messages
from memory.models import Message
from memory.users import get_user
from tests.support import servers

ROUNDS = 15
ROWS = 200
BATCH = 10
TEXT = "Could you check how many days of annual leave I have left this year, and whether they carry over? " * 2


def measure(data: Path) -> Iterator[Figure]:
    with postgresql_and_redis():
        user = get_user("benchmark")
        conversation = get_conversation(user=user)

        def row() -> Message:
            return Message(conversation=conversation, user=user, role="user", content=TEXT)

        def log(count: int) -> None:
            log_messages(conversation=conversation, entries=[Entry(role="user", content=TEXT) for _ in range(count)])

        direct, insert, stream, flushing, batched, _ = interleaved_medians(
            range(ROUNDS),
            repeat(lambda: store_messages([row()])),
            repeat(lambda: row().save()),
            repeat(lambda: log(1)),
            lambda _: flush(),
            repeat(lambda: log(BATCH), ROWS // BATCH),
            lambda _: flush(),
        )
        if (stored := Message.objects.count()) != 4 * ROUNDS * ROWS:
            raise RuntimeError(f"{stored} rows were stored, not {4 * ROUNDS * ROWS}.")

    # One commit a row is logging without Redis: the INSERT, a check for a repeat, and the conversation's row.
    yield speed_up("stream against one commit a row", stream, direct, at_least=8)
    yield speed_up("stream against a bare INSERT a row", stream, insert)
    yield speed_up(f"stream, {BATCH} messages a call, against a bare INSERT a row", batched, insert)
    yield speed_up("stream and its flush against one commit a row", stream + flushing, direct)


def repeat(action: Callable[[], object], times: int = ROWS) -> Callable[[int], object]:
    return lambda _: [action() for _ in range(times)]


def speed_up(name: str, fast: float, slow: float, *, at_least: float | None = None) -> Figure:
    detail = f"{ROWS / fast:,.0f} against {ROWS / slow:,.0f} rows a second"
    return Figure(name, slow / fast, at_least=at_least, detail=detail)


@contextmanager
def postgresql_and_redis() -> Iterator[None]:
    try:
        with new_postgresql() as database, using(database), servers.Redis() as redis:
            settings.CREWKEEP_REDIS_URL = settings.CELERY_BROKER_URL = redis.url
            yield
    except servers.MissingServer as missing:
        raise Skipped(str(missing)) from None
