"""Long scheduled jobs run as Chores: under a lease, one at a time, and with a record."""

import json
from datetime import timedelta

from django.db import IntegrityError, transaction

from memory.errors import Conflict
from memory.jobs import Lease, enqueue, wait_for
from memory.jobs.job import STOPPING, UNFINISHED
from memory.jobs.locks import Busy
from memory.management.base import to_json
from project.models import Chore
from project.schedule.routines import find_routine

BUSY_DELAY = timedelta(minutes=1)


def start_chore(name: str) -> Chore:
    try:
        with transaction.atomic():
            chore = Chore.objects.create(name=find_routine(name).name)
            # Asked after the insert, which succeeds only once the last one's cancel is there to be seen.
            if Chore.objects.filter(STOPPING, name=name).exists():
                raise Conflict(f"The job {name} was cancelled, and is still stopping. Try again in a moment.")
    except IntegrityError:
        raise Conflict(f"The job {name} is already queued or running.") from None
    enqueue(chore)
    return chore


def run_chore(name: str) -> Chore:
    """Do the job in this process. One that is queued, or whose process died, is taken over and not refused."""
    unfinished = Chore.objects.filter(name=name, status__in=UNFINISHED).first()
    return wait_for(unfinished or start_chore(name), here=True)


def perform(lease: Lease[Chore]) -> None:
    try:
        with lease.fence():
            report = find_routine(lease.job.name).call()
    except Busy:
        # A command is doing the same work, or work that this must not overlap.
        lease.hand_back(BUSY_DELAY.total_seconds())
    else:
        lease.finish(report=json.loads(to_json(report)))


def last_chore(name: str) -> Chore | None:
    return Chore.objects.filter(name=name).order_by("-created_at").first()
