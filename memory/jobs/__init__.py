"""The one way to run work.

1. A row says that work is due. A Celery message carries only its id, so it may be lost or doubled.
2. A worker claims the row with a conditional UPDATE, and keeps a lease alive with a heartbeat.
3. Every later write checks the attempt number, so a worker that lost its lease changes nothing.
4. The sweeper requeues rows whose message or worker was lost, up to an attempt cap.
"""

from memory.jobs.worker import wait_for

__all__ = ["wait_for"]
