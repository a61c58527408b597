"""Does one job, from claim to outcome."""

import logging
import traceback
from contextlib import suppress
from typing import Any

from django.utils.module_loading import import_string

from memory.database import OUTAGES
from memory.errors import CrewkeepError, Unreachable
from memory.jobs import shutdown
from memory.jobs.dispatch import has_workers
from memory.jobs.job import Job
from memory.jobs.lease import Lease, LeaseLost, claim, heartbeat
from memory.logs import current_job

logger = logging.getLogger(__name__)

# The seconds for which a job waits each time that it finds a server unreachable. After the last, it fails.
POSTPONEMENTS = (2, 4, 8, 16, 32)


def work(model: type[Job], pk: object) -> bool:
    """Return whether the job was there to be claimed. How it ended is on its row."""
    job = None if shutdown.requested() else model._base_manager.filter(pk=pk).first()
    lease = claim(job) if job else None
    if lease is None:
        return False
    hold(lease)
    return True


def hold(lease: Lease[Any]) -> None:
    """Do a job that has been claimed."""
    token = current_job.set(lease.job.log_name)
    try:
        # A performer that ended the job itself has given up the lease too.
        with heartbeat(lease), suppress(LeaseLost):
            perform(lease)
    finally:
        current_job.reset(token)


def perform(lease: Lease[Any]) -> None:
    try:
        import_string(lease.job.performer)(lease)
    except (LeaseLost, *OUTAGES):
        # After an outage the lease runs out, and the sweeper requeues the job.
        raise
    except KeyboardInterrupt:
        with suppress(LeaseLost):
            lease.hand_back()
        raise
    except Unreachable as error:
        postpone(lease, str(error))
    except CrewkeepError as error:
        lease.fail(str(error))
    except Exception as error:
        # An exception's message may quote a user, so the log gets only its type and stack.
        logger.error("Unexpected %s\n%s", type(error).__name__, "".join(traceback.format_tb(error.__traceback__)))
        lease.fail(f"Unexpected {type(error).__name__}: {error}")
    else:
        lease.finish()


def postpone(lease: Lease[Any], reason: str) -> None:
    # A command that works in the foreground has a person waiting, who would rather know at once.
    if has_workers() and (done := lease.job.postponements) < len(POSTPONEMENTS):
        lease.hand_back(POSTPONEMENTS[done], reason, postponements=done + 1)
    else:
        lease.fail(reason)
