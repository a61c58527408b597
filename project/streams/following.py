"""Following a run. Everything comes from SQL, so any process can serve any stream, from any point of it."""

import asyncio
from collections.abc import AsyncGenerator, Sequence
from dataclasses import dataclass, field
from uuid import UUID

from memory.database import OUTAGES
from memory.jobs import Status, shutdown
from pipelines.assistant.answers import Exchange, get_exchanges
from pipelines.models import Run
from pipelines.runs.streams import News, read_stream, states_of
from pipelines.runs.traces import Outcome, outcome_of
from project.server.threads import in_thread
from project.server.watching import OUTAGE_SECONDS, Watcher
from project.streams.passes import LAPSED, Pass

# Proxies close a connection that is silent for a minute.
SILENCE_SECONDS = 15


@dataclass(frozen=True)
class Ending(Outcome):
    # For a question to the policy assistant.
    answer: Exchange | None


@dataclass(frozen=True)
class Refused:
    status: int
    message: str


@dataclass(frozen=True)
class Batch:
    news: list[News] = field(default_factory=list)
    # Nothing follows it.
    end: Ending | Refused | None = None


def states_while_serving(run_ids: Sequence[UUID]) -> dict[UUID, tuple[str, int]]:
    """When the server stops, every run seems to change, which wakes its followers."""
    return {} if shutdown.requested() else states_of(run_ids)


working = Watcher(states_while_serving, seconds=0.02)
# A run may wait for a person for days.
paused = Watcher(states_while_serving, seconds=0.5)


class Follower:
    def __init__(self, run: Run, admission: Pass, *, after: int = 0) -> None:
        self.run_id = run.pk
        self.admission = admission
        self.last_id = after
        self.status = run.status
        self.has_more = False
        self.end: Ending | Refused | None = None

    def read(self) -> Batch:
        if not self.admission.is_valid():
            return Batch(end=Refused(401, LAPSED))
        try:
            run = Run.objects.defer("inputs").get(pk=self.run_id)
            page = read_stream(run, after=self.last_id)
            end = ending_of(run) if run.is_finished and not page.has_more else None
        except Run.DoesNotExist:
            return Batch(end=Refused(404, "The run has been deleted."))
        self.status, self.last_id, self.has_more = run.status, page.last_id, page.has_more
        return Batch(page.news, end)

    async def batches(self) -> AsyncGenerator[Batch]:
        """Up to the end, or until the server stops. An empty batch is a sign of life."""
        while not shutdown.requested():
            try:
                batch = await in_thread(self.read)
            except OUTAGES:
                yield Batch()
                await asyncio.sleep(OUTAGE_SECONDS)
                continue
            self.end = batch.end
            yield batch
            if batch.end:
                return
            while not self.has_more and not await self._news_within(SILENCE_SECONDS):
                yield Batch()

    async def finish(self) -> None:
        """For a caller who wants only the `end`. There is none if the server stops first."""
        async for _ in self.batches():
            pass

    async def _news_within(self, seconds: float) -> bool:
        watcher = paused if self.status == Status.WAITING else working
        changes = [watcher.change(self.run_id, seen=(self.status, self.last_id)), self.admission.lapse()]
        try:
            done, _ = await asyncio.wait(changes, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            return bool(done)
        finally:
            for change in changes:
                change.cancel()


def ending_of(run: Run) -> Ending:
    answer = get_exchanges(user=run.user, run_ids=[run.pk]).get(run.pk)
    return Ending(**vars(outcome_of(run)), answer=answer)
