"""Jobs that send something to a server of someone else's, which may be down for days."""

from typing import Any

from memory.jobs.job import Job, Queue
from memory.jobs.lease import Lease

MINUTE, HOUR = 60, 3600
# The wait after each failure, three days in all. One more failure ends the job.
WAITS = (5, 30, 2 * MINUTE, 10 * MINUTE, 30 * MINUTE, 2 * HOUR, 5 * HOUR, 10 * HOUR, 14 * HOUR, 20 * HOUR, 24 * HOUR)


class Outgoing(Job):
    """It is worked in a lane of its own, so a server that hangs takes no place from any other kind of job."""

    queue = Queue.CREWS
    takes_turns = True
    may_kill_workers = False

    class Meta:
        abstract = True


def try_later(lease: Lease[Any], reason: str, *, at_least: float = 0) -> None:
    failures = lease.job.postponements
    if failures >= len(WAITS):
        lease.fail(reason)
        return
    # An attempt that came to its end shows that the job is not what kills workers.
    outcome = {"error": lease.job.masked(reason), "postponements": failures + 1, "losses": 0}
    lease.hand_back(max(WAITS[failures], at_least), reason, **outcome)
