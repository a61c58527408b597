"""Waiting for a row to change. One query looks on behalf of everybody in this process who waits for that kind."""

import asyncio
import logging
from collections.abc import Callable, Hashable, Mapping, Sequence
from dataclasses import dataclass
from time import thread_time
from typing import Generic, TypeVar

from django.db import Error

from memory.batches import batches
from memory.errors import first_line
from project.server.threads import in_thread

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
        values = {key: value for batch in batches(keys) for key, value in self.look(batch).items()}
        return values, thread_time() - started
