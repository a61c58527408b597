"""The one way to run work.

1. A row says that work is due. A Celery message carries only its id, so it may be lost or doubled.
2. A worker claims the row with a conditional UPDATE, and keeps a lease alive with a heartbeat.
3. Every later write checks the attempt number, so a worker that lost its lease changes nothing.
4. The sweeper requeues rows whose message or worker was lost, up to an attempt cap.
"""

from memory.jobs import shutdown
from memory.jobs.control import cancel, requeue
from memory.jobs.dispatch import enqueue, leave_for_server
from memory.jobs.foreground import do_later_jobs, drain, wait_for
from memory.jobs.job import Job, Queue, Status, job_models
from memory.jobs.lease import Lease, LeaseLost, claim
from memory.jobs.sweeper import sweep
from memory.jobs.worker import work

__all__ = [
    "Job",
    "Lease",
    "LeaseLost",
    "Queue",
    "Status",
    "cancel",
    "claim",
    "do_later_jobs",
    "drain",
    "enqueue",
    "job_models",
    "leave_for_server",
    "requeue",
    "shutdown",
    "sweep",
    "wait_for",
    "work",
]
