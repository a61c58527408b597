"""Holding a response until its job settles, which spares a client from polling."""

import threading
import time
from typing import Any, TypeVar

from django.conf import settings
from ninja import Query

from memory.jobs import Job, shutdown
from memory.jobs.foreground import pause, refreshed

J = TypeVar("J", bound=Job)

MAX_SECONDS = 60
WAIT: Any = Query(0, ge=0, le=MAX_SECONDS, description="Seconds for which to hold the response while work goes on.")

# A waiting request holds one of the server's threads, and half of them are kept for other requests.
seats = threading.BoundedSemaphore(settings.CREWKEEP_WEB_THREADS // 2)


def settled(job: J, seconds: float) -> J:
    """The job as it stands when it ends, pauses or the time is up. With no seat free, as it stands now."""
    if not seconds or not seats.acquire(blocking=False):
        return job
    try:
        started = time.monotonic()
        while refreshed(job).is_active and time.monotonic() - started < seconds and not shutdown.requested():
            pause(started)
        return job
    finally:
        seats.release()


def accepted(job: Job) -> int:
    return 202 if job.is_active else 200
