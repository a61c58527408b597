"""Waiting for a row to change. One query looks on behalf of everybody in this process who waits for that kind."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Hashable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from time import thread_time
from typing import Generic, ParamSpec, TypeVar

from django.conf import settings
from django.db import Error, close_old_connections
from django.http import HttpResponse, HttpResponseBase
from more_itertools import chunked
from starlette.types import ASGIApp

from memory.database import BATCH_SIZE
from memory.errors import first_line

# MERGED project.server.waiting: The threads that answer requests. Each keeps one database connection.


P = ParamSpec("P")
T = TypeVar("T")

pool = ThreadPoolExecutor(settings.CREWKEEP_WEB_THREADS, thread_name_prefix="web")


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call code that blocks or uses the database. It should not wait for a job, since the threads are few."""

    def call() -> T:
        close_old_connections()
        try:
            return function(*args, **kwargs)
        finally:
            close_old_connections()

    return await asyncio.get_running_loop().run_in_executor(pool, call)


# MERGED project.server.waiting: Responses that the event loop completes, once the view's thread is free again.


class Held(HttpResponse):
    """Nothing is sent yet. Once `until` returns, `then` makes the response, as a view and through the middleware."""

    def __init__(self, *, until: Callable[[], Awaitable[object]], then: Callable[[], HttpResponseBase]) -> None:
        super().__init__(status=202)
        self.until = until
        self.then = then


class Handover(HttpResponse):
    """Another ASGI app answers the request, which has passed the middleware and the view's own checks."""

    def __init__(self, app: ASGIApp, *, body: bytes) -> None:
        super().__init__()
        self.app = app
        self.body = body


# MERGED project.server.waiting: Waiting for a row to change. One query looks on behalf of everybody in this process who waits for that kind.


logger = logging.getLogger(__name__)

K = TypeVar("K", bound=Hashable)

# However many wait, looking takes no more of the processor than this.
BUSY_SHARE = 0.1
OUTAGE_SECONDS = 2


@dataclass(frozen=True)
class Wish(Generic[K]):
    key: K
    seen: object


class Watcher(Generic[K]):
    """`look` gives the present value of each key, and may leave out those that have none."""

    def __init__(self, look: Callable[[Sequence[K]], Mapping[K, object]], *, seconds: float) -> None:
        self.look = look
        self.seconds = seconds
        self._wishes: dict[asyncio.Future[None], Wish[K]] = {}
        self._task: asyncio.Task[None] | None = None

    def change(self, key: K, *, seen: object) -> asyncio.Future[None]:
        """Done once the key's value is another than the one seen. Cancel it to stop waiting."""
        future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._wishes[future] = Wish(key, seen)
        future.add_done_callback(self._wishes.pop)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._watch())
        return future

    async def _watch(self) -> None:
        while self._wishes:
            # A wish that is made during the query may have seen something newer than the query does.
            wishes = self._wishes.copy()
            try:
                values, cost = await in_thread(self._look, list({wish.key for wish in wishes.values()}))
            except Error as error:
                logger.warning("Clients go on waiting, because the database failed: %s", first_line(error))
                await asyncio.sleep(OUTAGE_SECONDS)
                continue
            for future, wish in wishes.items():
                if not future.done() and values.get(wish.key) != wish.seen:
                    future.set_result(None)
            await asyncio.sleep(max(self.seconds, cost / BUSY_SHARE))

    def _look(self, keys: list[K]) -> tuple[dict[K, object], float]:
        started = thread_time()
        values = {key: value for batch in chunked(keys, BATCH_SIZE) for key, value in self.look(batch).items()}
        return values, thread_time() - started
