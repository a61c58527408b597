"""Gives a worker's places to its users in turn, whatever the order in which their jobs were queued.

A message only wakes the worker, which then chooses among the rows that are due. It also looks by itself twice a
second, so it needs no message at all.
"""

import logging
import threading
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from django.db import close_old_connections, connection
from django.db.models import Min, QuerySet
from django.utils import timezone

from memory.database import OUTAGES
from memory.errors import first_line
from memory.jobs.connections import ConnectionPool
from memory.jobs.job import DUE, Status, awake
from memory.jobs.lease import Lease, claim
from memory.jobs.processes import request_stop, stop_requested
from memory.jobs.worker import work_claimed

logger = logging.getLogger(__name__)

LOOK_SECONDS = 0.5

# Set while this process has lanes, so that a message about one of their jobs only has to wake it.
serving = threading.Event()


@dataclass
class Lane:
    """Jobs that compete for the same places."""

    jobs: QuerySet[Any]
    places: int
    connections: ConnectionPool
    # The foreign key that says whose job it is. Below, that is called its user.
    owner: str = "user"
    # The thread of each job that is at work here, with its user's id.
    working: dict[threading.Thread, int] = field(default_factory=dict)
    last_turns: dict[int, datetime] = field(default_factory=dict)

    def fill(self) -> None:
        while not stop_requested():
            job = self.next_job()
            if job is None:
                return
            if lease := claim(job):
                thread = threading.Thread(target=self.work, args=[lease], name=job.log_name, daemon=True)
                self.take(lease, thread)
                thread.start()

    def take(self, lease: Lease[Any], thread: threading.Thread) -> None:
        user = getattr(lease.job, f"{self.owner}_id")
        self.working[thread], self.last_turns[user] = user, timezone.now()

    def next_job(self) -> Any:
        """The oldest job of the user who has the fewest at work, and has waited the longest for a turn."""
        users_here = list(self.working.values())
        if len(set(users_here)) >= self.places:
            return None
        due = self.jobs.filter(DUE)
        oldest = dict(due.values_list(self.owner).annotate(Min("created_at")).order_by())
        if not oldest:
            return None
        self.last_turns = {user: turn for user, turn in self.last_turns.items() if user in oldest}
        at_work = Counter(self.jobs.filter(status=Status.RUNNING).values_list(self.owner, flat=True))
        waiting_since = {user: max(queued, self.last_turns.get(user, queued)) for user, queued in oldest.items()}
        user = min(oldest, key=lambda user: (at_work[user], waiting_since[user]))
        # When some hold several places each, a user who has none gets an extra one and does not wait for them.
        if len(users_here) >= self.places and (at_work[user] or user in users_here):
            return None
        return due.filter(**{self.owner: user}).order_by("created_at").first()

    def work(self, lease: Lease[Any]) -> None:
        try:
            with self.connections.borrowed():
                work_claimed(lease)
        except OUTAGES:
            logger.warning("The database cannot be reached, so %s waits for the sweeper", lease.job.log_name)
        finally:
            del self.working[threading.current_thread()]
            awake.set()


@contextmanager
def taking_turns(lanes: Sequence[Lane]) -> Iterator[None]:
    """Work the lanes for as long as the block lasts. At its end, wait until their jobs have ended or handed back."""
    chooser = threading.Thread(target=_fill_until_shutdown, args=[lanes], name="turns", daemon=True)
    chooser.start()
    serving.set()
    try:
        yield
    finally:
        request_stop()
        awake.set()
        chooser.join()
        for lane in lanes:
            for thread in list(lane.working):
                thread.join()
            lane.connections.close()
        serving.clear()


def _fill_until_shutdown(lanes: Sequence[Lane]) -> None:
    complained = False
    while not stop_requested():
        awake.clear()
        try:
            close_old_connections()
            for lane in lanes:
                lane.fill()
            complained = False
        except Exception as error:
            if not complained:
                logger.warning("No job can be started: %s", first_line(error))
            complained = True
        awake.wait(LOOK_SECONDS)
    connection.close()
