"""A run's stream as server-sent events.

A `Follower` reads the run's updates from SQL, and then waits on the event loop until a `Watcher` sees the run change.
Any web process can therefore serve any stream, from any point of it. The token or login that opened a stream is checked
before each read, and the stream ends when that is no longer valid.
"""

import asyncio
import re
from collections.abc import AsyncGenerator, AsyncIterator, Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple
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

EVENT_ID = re.compile(r"(?P<number>[0-9]{1,18})(?P<end>-end)?")
# How many milliseconds a browser waits before it reconnects.
OPENING = "retry: 1000\n\n"
SIGN_OF_LIFE = ": \n\n"
# Proxies close a connection that is silent for a minute.
SILENCE_SECONDS = 15
# Some clients split lines at these too, and JSON does not have to escape them.
LINE_BREAKS = {code: f"\\u{code:04x}" for code in (0x85, 0x2028, 0x2029)}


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
    # Set in the last batch.
    end: Ending | StreamRefused | None = None


def run_stream(request: HttpRequest, run: Run) -> HttpResponseBase:
    """The caller has checked that the run belongs to the user whose token or login the request has."""
    last_event = EVENT_ID.fullmatch(request.headers.get("Last-Event-ID") or request.GET.get("after") or "0")
    if last_event is None:
        raise InvalidInput("Last-Event-ID and `after` take the id of an event of this stream.")
    after = int(last_event["number"])
    _, latest = states_of([run.pk]).get(run.pk, ("", 0))
    if last_event["end"] and run.is_finished and latest <= after:
        # The one answer that keeps a browser from reconnecting.
        return HttpResponse(status=204)
    if 0 < latest < after and not run.is_finished:
        raise InvalidInput("This stream has no event with that id. Start again without it.")
    follower = Follower(run, credential_of(request, run.user), after=min(after, latest))
    if isinstance(request, ASGIRequest):
        return event_stream(_events(follower))
    # Only `serve` can hold a response. Elsewhere a client gets what there is, and comes back for more.
    return event_stream([OPENING, _as_events(follower.read(), follower)])


def event_stream(content: AsyncIterator[str] | Iterable[str]) -> StreamingHttpResponse:
    # Without these, nginx and compressing proxies hold events back until their buffer is full.
    headers = {"X-Accel-Buffering": "no", "Cache-Control": "private, no-store, no-transform"}
    return StreamingHttpResponse(content, content_type="text/event-stream; charset=utf-8", headers=headers)


def event(data: object, *, name: str = "", id: str = "") -> str:
    fields = {"id": id, "event": name, "data": to_json(data).translate(LINE_BREAKS)}
    return "".join(f"{field}: {value}\n" for field, value in fields.items() if value) + "\n"


async def _events(follower: "Follower") -> AsyncIterator[str]:
    yield OPENING
    async for batch in follower.batches():
        yield _as_events(batch, follower)


def _as_events(batch: StreamBatch, follower: "Follower") -> str:
    events = [event(news.data, name=news.kind, id=str(news.id)) for news in batch.news]
    if isinstance(batch.end, StreamRefused):
        events.append(event(problem(batch.end.status, batch.end.message), name="refused"))
    elif batch.end:
        events.append(event(batch.end, name="end", id=f"{follower.last_id}-end"))
    return "".join(events) or SIGN_OF_LIFE


class Follower:
    """One client's place in a run's stream."""

    def __init__(self, run: Run, credential: "Credential", *, after: int = 0) -> None:
        self.run_id = run.pk
        self.credential = credential
        self.last_id = after
        self.status = run.status
        self.has_more = False
        self.end: Ending | StreamRefused | None = None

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
            while not self.has_more and not await self._changes_within(SILENCE_SECONDS):
                yield StreamBatch()

    async def finish(self) -> None:
        """For a caller who wants only the `end`. There is none if the server stops first."""
        async for _ in self.batches():
            pass

    def read(self) -> StreamBatch:
        if not self.credential.is_valid():
            return StreamBatch(end=StreamRefused(401, "The token was revoked, or the login has ended."))
        try:
            run = Run.objects.defer("inputs").get(pk=self.run_id)
            page = read_stream(run, after=self.last_id)
            end = _ending_of(run) if run.is_finished and not page.has_more else None
        except Run.DoesNotExist:
            return StreamBatch(end=StreamRefused(404, "The run has been deleted."))
        self.status, self.last_id, self.has_more = run.status, page.last_id, page.has_more
        return StreamBatch(page.news, end)

    async def _changes_within(self, seconds: float) -> bool:
        watcher = paused_runs if self.status == Status.WAITING else active_runs
        changes = [watcher.change(self.run_id, seen=(self.status, self.last_id)), self.credential.expiry()]
        try:
            done, _ = await asyncio.wait(changes, timeout=seconds, return_when=asyncio.FIRST_COMPLETED)
            return bool(done)
        finally:
            for change in changes:
                change.cancel()


def _ending_of(run: Run) -> Ending:
    answer = get_exchanges(user=run.user, run_ids=[run.pk]).get(run.pk)
    return Ending(**vars(outcome_of(run)), answer=answer)


def _states_while_serving(run_ids: Sequence[UUID]) -> dict[UUID, tuple[str, int]]:
    """When the server stops, every run seems to change, which wakes its followers."""
    return {} if stop_requested() else states_of(run_ids)


@dataclass(frozen=True)
class Credential:
    """The token or login on which a stream was opened."""

    watcher: Watcher[Any]
    key: Hashable

    def is_valid(self) -> bool:
        return self.key in self.watcher.look([self.key])

    def expiry(self) -> asyncio.Future[None]:
        return self.watcher.change(self.key, seen=True)


class TokenUse(NamedTuple):
    token_id: int
    # The user for whom it acts. A service token's owner is somebody else.
    user_id: int


class BrowserSession(NamedTuple):
    session_key: str | None
    user_id: int
    # A new password ends the user's other logins.
    password_hash: str


def credential_of(request: HttpRequest, user: User) -> Credential:
    if token := getattr(request, "token", None):
        return Credential(valid_tokens, TokenUse(token.pk, user.pk))
    return Credential(valid_logins, BrowserSession(request.session.session_key, user.pk, user.password))


def _check_tokens(uses: Sequence[TokenUse]) -> dict[TokenUse, bool]:
    tokens = Token.objects.filter(revoked_at=None, user__is_active=True).in_bulk({use.token_id for use in uses})
    users = User.objects.filter(is_active=True).in_bulk({use.user_id for use in uses})
    known = [use for use in uses if use.token_id in tokens and use.user_id in users]
    return {use: True for use in known if tokens[use.token_id].may_act_for(users[use.user_id])}


def _check_logins(logins: Sequence[BrowserSession]) -> dict[BrowserSession, bool]:
    sessions = Session.objects.filter(pk__in={login.session_key for login in logins}, expire_date__gt=timezone.now())
    users = User.objects.filter(pk__in={login.user_id for login in logins}, is_active=True)
    session_keys = set(sessions.values_list("pk", flat=True))
    passwords = dict(users.values_list("pk", "password"))
    unexpired = [login for login in logins if login.session_key in session_keys]
    return {login: True for login in unexpired if passwords.get(login.user_id) == login.password_hash}


active_runs = Watcher(_states_while_serving, seconds=0.02)
# A run may wait for a person for days.
paused_runs = Watcher(_states_while_serving, seconds=0.5)
valid_tokens = Watcher(_check_tokens, seconds=1)
valid_logins = Watcher(_check_logins, seconds=1)
