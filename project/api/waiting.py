"""Holding a response until its jobs settle, which spares a client from polling."""

import asyncio
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import cache, partial
from typing import Any

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse
from ninja import Query

from memory.jobs.job import ACTIVE, Job
from memory.jobs.processes import stop_requested
from memory.jobs.worker import refreshed
from memory.management.base import to_json
from project.server.waiting import Held, Watcher

MAX_SECONDS = 60
WAIT: Any = Query(0, ge=0, le=MAX_SECONDS, description="Seconds for which to hold the response while work goes on.")


def once_settled(
    request: HttpRequest, jobs: Sequence[Job], seconds: float, result: Callable[[], object]
) -> HttpResponse:
    """Answer with the result once the jobs have ended or paused, or the time is up."""
    active = [job for job in jobs if job.is_active]

    def respond() -> HttpResponse:
        is_accepted = request.method == "POST" and any(job.is_active for job in jobs)
        return json_response(result(), status=202 if is_accepted else 200)

    def respond_afresh() -> HttpResponse:
        for job in active:
            refreshed(job)
        return respond()

    # Only `serve` can hold a response.
    if seconds and active and isinstance(request, ASGIRequest):
        return Held(until=partial(settling, active, seconds), then=respond_afresh)
    return respond()


def json_response(data: object, *, status: int = 200) -> HttpResponse:
    return HttpResponse(to_json(data), "application/json; charset=utf-8", status)


async def settling(jobs: Sequence[Job], seconds: float | None) -> None:
    with suppress(TimeoutError):
        async with asyncio.timeout(seconds):
            await asyncio.gather(*(watcher_of(type(job)).change(job.pk, seen=True) for job in jobs))


@cache
def watcher_of(model: type[Job]) -> Watcher[Any]:
    def still_active(ids: Sequence[Any]) -> dict[Any, bool]:
        active = model._base_manager.filter(pk__in=ids, status__in=ACTIVE).values_list("pk", flat=True)
        return {} if stop_requested() else dict.fromkeys(active, True)

    return Watcher(still_active, seconds=0.02)
