"""What stops a run between two calls."""

from django.db import connection
from django.utils import timezone

from memory.database import OUTAGES
from memory.errors import CrewkeepError, Unavailable
from memory.jobs import Lease, LeaseLost, shutdown
from pipelines.models import Call, Run


class LimitReached(CrewkeepError):
    pass


class HandBack(Exception):
    """The attempt ends, and the run goes back to the queue to go on from its journal."""


# Shown to the model as a tool's error, a failed write would end in a successful run.
ENDS_THE_ATTEMPT = (HandBack, LeaseLost, LimitReached, Unavailable, *OUTAGES)


def reason_not_to_call(run: Run, *, kind: str) -> Exception | None:
    if shutdown.requested():
        return HandBack()
    if kind == Call.Kind.MODEL and run.max_tokens and run.usage.total_tokens >= run.max_tokens:
        return LimitReached(
            f"The run has used {run.usage.total_tokens:,} tokens, and its budget is {run.max_tokens:,}. "
            "`crewkeep runs retry` with a larger --max-tokens goes on from here."
        )
    return missed_deadline(run)


def missed_deadline(run: Run) -> LimitReached | None:
    if run.deadline is None or run.time_limit is None or timezone.now() < run.deadline:
        return None
    return LimitReached(
        f"The run passed its deadline, after {run.time_limit.total_seconds():,g} s of running time. "
        "`crewkeep runs retry` goes on from here with a new one."
    )


def check_may_go_on(lease: Lease[Run]) -> None:
    """What ends a run even in the middle of a call: a cancel, a lost lease or the deadline."""
    try:
        lease.check()
    except OUTAGES:
        # The call is being paid for, and the database may be back by the time that it ends.
        connection.close()
    if missed := missed_deadline(lease.job):
        raise missed
