"""A run's stream as server-sent events."""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils import timezone

from memory.database import OUTAGES
from memory.errors import InvalidInput
from memory.jobs.job import Status
from memory.jobs.processes import stop_requested
from memory.management.base import to_json
from pipelines.assistant.answers import Exchange, get_exchanges
from pipelines.models import Run
from pipelines.runs.streams import News, read_stream, states_of
from pipelines.runs.traces import Outcome, outcome_of
from project.models import Token
from project.server.refusals import problem
from project.server.waiting import OUTAGE_SECONDS, Watcher, in_thread

# MERGED project.streams: The wire format of server-sent events.


SIGN_OF_LIFE = ": \n\n"
# Some clients split lines at these too, and JSON does not have to escape them.
LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


def event(data: object, *, name: str = "", id: str = "") -> str:
    fields = {"id": id, "event": name, "data": to_json(data).translate(LINE_BREAKS)}
    return "".join(f"{field}: {value}\n" for field, value in fields.items() if value) + "\n"


def event_stream(content: AsyncIterator[str] | Iterable[str]) -> StreamingHttpResponse:
    # Without these, nginx and compressing proxies hold events back until their buffer is full.
    headers = {"X-Accel-Buffering": "no", "Cache-Control": "private, no-store, no-transform"}
    return StreamingHttpResponse(content, content_type="text/event-stream; charset=utf-8", headers=headers)


# MERGED project.streams: The token or login on which a stream was opened. The stream lasts only as long as that does.


LAPSED = "The token was revoked, or the login has ended."


def valid_tokens(keys: Sequence[tuple[int, int]]) -> dict[tuple[int, int], bool]:
    """A key has the token and the user for whom it acts."""
    tokens = Token.objects.filter(pk__in={token for token, _ in keys}, revoked_at=None, user__is_active=True)
    users = User.objects.filter(pk__in={user for _, user in keys}, is_active=True)
    token_ids, user_ids = set(tokens.values_list("pk", flat=True)), set(users.values_list("pk", flat=True))
    return {(token, user): True for token, user in keys if token in token_ids and user in user_ids}


def valid_logins(keys: Sequence[tuple[str, int, str]]) -> dict[tuple[str, int, str], bool]:
    """A key has the session, its user and their password's hash, since a new password ends other logins."""
    sessions = Session.objects.filter(pk__in={key[0] for key in keys}, expire_date__gt=timezone.now())
    users = User.objects.filter(pk__in={key[1] for key in keys}, is_active=True)
    open_sessions, accounts = set(sessions.values_list("pk", flat=True)), set(users.values_list("pk", "password"))
    return {key: True for key in keys if key[0] in open_sessions and key[1:] in accounts}


tokens = Watcher(valid_tokens, seconds=1)
logins = Watcher(valid_logins, seconds=1)


@dataclass(frozen=True)
class Pass:
    watcher: Watcher[Any]
    key: Hashable

    def is_valid(self) -> bool:
        return self.key in self.watcher.look([self.key])

    def lapse(self) -> asyncio.Future[None]:
        return self.watcher.change(self.key, seen=True)


def pass_of(request: HttpRequest, user: User) -> Pass:
    if token := getattr(request, "token", None):
        return Pass(tokens, (token.pk, user.pk))
    return Pass(logins, (request.session.session_key, user.pk, user.password))


# MERGED project.streams: Following a run. Everything comes from SQL, so any process can serve any stream, from any point of it.


# Proxies close a connection that is silent for a minute.
SILENCE_SECONDS = 15


@dataclass(frozen=True)
class Ending(Outcome):
    # For a question to the policy assistant.
    answer: Exchange | None


@dataclass(frozen=True)
class StreamRefused:
    status: int
    message: str


@dataclass(frozen=True)
class StreamBatch:
    news: list[News] = field(default_factory=list)
    # Nothing follows it.
    end: Ending | StreamRefused | None = None


def states_while_serving(run_ids: Sequence[UUID]) -> dict[UUID, tuple[str, int]]:
    """When the server stops, every run seems to change, which wakes its followers."""
    return {} if stop_requested() else states_of(run_ids)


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
        self.end: Ending | StreamRefused | None = None

    def read(self) -> StreamBatch:
        if not self.admission.is_valid():
            return StreamBatch(end=StreamRefused(401, LAPSED))
        try:
            run = Run.objects.defer("inputs").get(pk=self.run_id)
            page = read_stream(run, after=self.last_id)
            end = ending_of(run) if run.is_finished and not page.has_more else None
        except Run.DoesNotExist:
            return StreamBatch(end=StreamRefused(404, "The run has been deleted."))
        self.status, self.last_id, self.has_more = run.status, page.last_id, page.has_more
        return StreamBatch(page.news, end)

    async def batches(self) -> AsyncGenerator[StreamBatch]:
        """Up to the end, or until the server stops. An empty batch is a sign of life."""
        while not stop_requested():
            try:
                batch = await in_thread(self.read)
            except OUTAGES:
                yield StreamBatch()
                await asyncio.sleep(OUTAGE_SECONDS)
                continue
            self.end = batch.end
            yield batch
            if batch.end:
                return
            while not self.has_more and not await self._news_within(SILENCE_SECONDS):
                yield StreamBatch()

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


# MERGED project.streams: A run's stream as server-sent events.


EVENT_ID = re.compile(r"([0-9]{1,18})(-end)?")
# How many milliseconds a browser waits before it reconnects.
OPENING = "retry: 1000\n\n"


def run_stream(request: HttpRequest, run: Run) -> HttpResponseBase:
    """For a run of the user whose token or login the request has."""
    given = EVENT_ID.fullmatch(request.headers.get("Last-Event-ID") or request.GET.get("after") or "0")
    if given is None:
        raise InvalidInput("Last-Event-ID and `after` take the id of an event of this stream.")
    after, latest = int(given[1]), states_of([run.pk]).get(run.pk, ("", 0))[1]
    if given[2] and run.is_finished and latest <= after:
        # The one answer that keeps a browser from reconnecting.
        return HttpResponse(status=204)
    if after > latest and not run.is_finished and latest:
        raise InvalidInput("This stream has no event with that id. Start again without it.")
    follower = Follower(run, pass_of(request, run.user), after=min(after, latest))
    if isinstance(request, ASGIRequest):
        return event_stream(events(follower))
    # Only `serve` can hold a response. Elsewhere a client gets what there is, and comes back for more.
    return event_stream([OPENING, written(follower.read(), follower)])


async def events(follower: Follower) -> AsyncIterator[str]:
    yield OPENING
    async for batch in follower.batches():
        yield written(batch, follower) or SIGN_OF_LIFE


def written(batch: StreamBatch, follower: Follower) -> str:
    text = "".join(event(news.data, name=news.kind, id=str(news.id)) for news in batch.news)
    if isinstance(batch.end, StreamRefused):
        return text + event(problem(batch.end.status, batch.end.message), name="refused")
    return text + event(batch.end, name="end", id=f"{follower.last_id}-end") if batch.end else text
