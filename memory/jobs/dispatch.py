"""Tells workers that a row is due."""

import logging
import threading
from collections import deque
from functools import partial
from typing import Any

from celery import current_app
from celery.worker import state
from django.conf import settings
from django.db import transaction
from django.utils import timezone
from kombu.exceptions import ChannelError, OperationalError
from redis import RedisError

from memory.jobs.job import Job, Queue

logger = logging.getLogger(__name__)

# Set by `serve`, whose worker threads listen on the in-process broker.
embedded_workers = threading.Event()
# Wakes the lanes of `memory.jobs.turns`, if this process has any.
awake = threading.Event()
# With no worker to tell, a command keeps the jobs that it queued and does them itself.
kept: deque[Job] = deque()


def has_workers() -> bool:
    return bool(settings.CREWKEEP_REDIS_URL) or embedded_workers.is_set()


def enqueue(job: Job) -> None:
    """Have a saved, queued job done once the current transaction commits."""
    if job.due_at and job.due_at > timezone.now():
        leave_for_server(job)
    elif has_workers():
        transaction.on_commit(partial(publish, job))
    else:
        kept.append(job)


def leave_for_server(job: Job) -> None:
    """Do not work this job here. The next sweep after it is due publishes it."""
    while job in kept:
        kept.remove(job)
    job.row().update(published_at=None)


def publish(job: Job) -> bool:
    if job.takes_turns:
        # The embedded broker is polled, and somebody is waiting for the first word.
        awake.set()
    try:
        current_app.send_task("crewkeep.work", args=[job._meta.label_lower, str(job.pk)], queue=str(job.queue))
    except (OperationalError, RedisError):
        logger.warning("Redis cannot be reached, so %s waits for the next sweep", job.log_name)
        job.row().update(published_at=None)
        return False
    if job.published_at is None:
        job.row().update(published_at=timezone.now())
    return True


def has_backlog(queue: Queue) -> bool:
    """Whether messages are waiting for a worker."""
    # The embedded workers take every message at once, and line them up themselves.
    lined_up = set(state.reserved_requests) - set(state.active_requests)
    if any(request.delivery_info["routing_key"] == queue for request in lined_up):
        return True
    try:
        with current_app.connection_for_read() as broker:
            channel: Any = broker.default_channel
            return channel.queue_declare(str(queue), passive=True).message_count > 0
    except (ChannelError, OperationalError, RedisError):
        # Redis keeps no empty queue.
        return False
