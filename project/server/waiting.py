"""How a request waits without holding one of the web process's few threads.

Its view returns a `Held` response, and so gives the thread back. The event loop then waits, usually for a `Watcher` to
see a row change, and borrows a thread again through `in_thread`.
"""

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
from django.utils import translation
from more_itertools import chunked
from starlette.types import ASGIApp

from memory.database import BATCH_SIZE
from memory.errors import first_line

logger = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")
K = TypeVar("K", bound=Hashable)

# The threads that answer requests. Each keeps one database connection.
pool = ThreadPoolExecutor(settings.CREWKEEP_WEB_THREADS, thread_name_prefix="web")

# However many wait, looking takes no more of the processor than this.
BUSY_SHARE = 0.1
OUTAGE_SECONDS = 2


async def in_thread(function: Callable[P, T], /, *args: P.args, **kwargs: P.kwargs) -> T:
    """Call code that blocks or uses the database. It should not wait for a job, since the threads are few."""

    def call() -> T:
        close_old_connections()
        try:
            return function(*args, **kwargs)
        finally:
            # A request leaves its language active, and the thread's next call may be for somebody else.
            translation.deactivate()
            close_old_connections()

    return await asyncio.get_running_loop().run_in_executor(pool, call)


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


@dataclass(frozen=True)
class Waiter(Generic[K]):
    key: K
    seen: object


class Watcher(Generic[K]):
    """Polls one kind of row, with one query for everybody in this process who waits for such a row to change.

    `look` gives the present value of each key, and may leave out those that have none.
    """

    def __init__(self, look: Callable[[Sequence[K]], Mapping[K, object]], *, seconds: float) -> None:
        self.look = look
        self.seconds = seconds
        self._waiters: dict[asyncio.Future[None], Waiter[K]] = {}
        self._task: asyncio.Task[None] | None = None

    def change(self, key: K, *, seen: object) -> asyncio.Future[None]:
        """Done once the key's value is another than the one seen. Cancel it to stop waiting."""
        future: asyncio.Future[None] = asyncio.get_running_loop().create_future()
        self._waiters[future] = Waiter(key, seen)
        future.add_done_callback(self._waiters.pop)
        if self._task is None or self._task.done():
            self._task = asyncio.create_task(self._watch())
        return future

    async def _watch(self) -> None:
        while self._waiters:
            # A waiter who comes during the query may have seen something newer than the query does.
            waiters = self._waiters.copy()
            keys = list({waiter.key for waiter in waiters.values()})
            try:
                values, cost = await in_thread(self._look, keys)
            except Error as error:
                logger.warning("Clients go on waiting, because the database failed: %s", first_line(error))
                await asyncio.sleep(OUTAGE_SECONDS)
                continue
            for future, waiter in waiters.items():
                if not future.done() and values.get(waiter.key) != waiter.seen:
                    future.set_result(None)
            await asyncio.sleep(max(self.seconds, cost / BUSY_SHARE))

    def _look(self, keys: list[K]) -> tuple[dict[K, object], float]:
        started = thread_time()
        values: dict[K, object] = {}
        for batch in chunked(keys, BATCH_SIZE):
            values.update(self.look(batch))
        return values, thread_time() - started
