"""A run's stream as server-sent events."""

import re
from collections.abc import AsyncIterator

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse, HttpResponseBase

from memory.errors import InvalidInput
from pipelines.models import Run
from pipelines.runs.streams import states_of
from project.streams.events import SIGN_OF_LIFE, event, event_stream
from project.streams.following import Batch, Follower, Refused
from project.streams.passes import pass_of
from project.web.guards.refusals import problem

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


def written(batch: Batch, follower: Follower) -> str:
    text = "".join(event(news.data, name=news.kind, id=str(news.id)) for news in batch.news)
    if isinstance(batch.end, Refused):
        return text + event(problem(batch.end.status, batch.end.message), name="refused")
    return text + event(batch.end, name="end", id=f"{follower.last_id}-end") if batch.end else text
