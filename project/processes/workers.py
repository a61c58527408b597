"""Celery workers on Redis. Each queue has a worker process of its own."""

import logging
import os
import signal
import subprocess
import sys
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from celery import signals
from celery.platforms import set_pdeathsig  # type: ignore[attr-defined]  # The stubs lack it.
from django.conf import settings
from django.db import connections
from django.db.models import Q

from memory.errors import InvalidInput
from memory.jobs.connections import ConnectionPool
from memory.jobs.job import Queue
from memory.jobs.processes import present, request_stop, stop_requested
from memory.jobs.turns import Lane, taking_turns
from memory.webhooks.models import Delivery
from pipelines.engine.processes.process import template
from pipelines.models import ApprovalMail, Run, TraceExport
from pipelines.runs.crews import ASSISTANT
from project.celery import app

# A crew needs a connection only between its calls. A question keeps one while the model answers.
CONNECTIONS_FOR_CREWS = 8
MAX_QUESTIONS = 16
PLACES_FOR_WEBHOOKS = 8


def run_workers(queues: Sequence[Queue], *, children: int | None = None) -> int:
    """Work the first queue in this process, and each other one in a companion. Return the exit code."""
    with _companions(queues[1:]):
        return _run_worker(queues[0], children or concurrency(queues[0]))


def _run_worker(queue: Queue, children: int) -> int:
    connections.close_all()
    # The command has checked the settings. Celery would add Django's other checks, which import the whole web stack.
    os.environ["CELERY_SKIP_CHECKS"] = "1"
    signals.worker_shutting_down.connect(lambda **_: request_stop(), weak=False)
    worker = app.Worker(
        hostname=f"{queue}-{os.getpid()}@{os.uname().nodename}",
        queues=[str(queue)],
        # A message about a run only wakes the lanes, which have their own threads.
        pool_cls="solo" if queue == Queue.CREWS else "prefork",
        concurrency=1 if queue == Queue.CREWS else children,
        optimization="fair",
        quiet=True,
        redirect_stdouts=False,
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )
    with present(queue), ExitStack() as stack:
        if queue == Queue.CREWS:
            template.open()
            stack.enter_context(taking_turns(lanes(children)))
        worker.start()
    return worker.exitcode or 0


def lanes(places: int) -> list[Lane]:
    """Each kind of work has places of its own, so that no question waits behind a long crew or a hung receiver."""
    questions = Q(crew=ASSISTANT)
    answering = min(places, MAX_QUESTIONS)
    # These jobs need no connection while they wait for their servers.
    outgoing = ConnectionPool(2)
    return [
        Lane(Run.objects.filter(questions), answering, ConnectionPool(2 * answering)),
        Lane(Run.objects.exclude(questions), places, ConnectionPool(CONNECTIONS_FOR_CREWS)),
        Lane(Delivery.objects.all(), PLACES_FOR_WEBHOOKS, outgoing, owner="webhook"),
        Lane(ApprovalMail.objects.all(), 2, outgoing),
        Lane(TraceExport.objects.all(), 2, outgoing, owner="run"),
    ]


def concurrency(queue: Queue) -> int:
    return {
        Queue.CREWS: settings.CREWKEEP_CREWS_CONCURRENCY,
        Queue.BACKGROUND: settings.CREWKEEP_BACKGROUND_CONCURRENCY,
        Queue.MAINTENANCE: 2,
    }[queue]


@contextmanager
def _companions(queues: Sequence[Queue]) -> Iterator[None]:
    """Worker processes that live and die with this one."""
    # -P keeps a stray `project.py` in the working folder from being imported.
    command = [sys.executable, "-P", "-m", "project", "worker", "--queue"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    started = [
        subprocess.Popen([*command, queue], env=environment, preexec_fn=lambda: set_pdeathsig("SIGKILL"))
        for queue in queues
    ]
    for process in started:
        threading.Thread(target=_stop_after, args=[process], daemon=True).start()
    try:
        yield
    finally:
        request_stop()
        for process in started:
            process.terminate()
        for process in started:
            process.wait()


def _stop_after(process: subprocess.Popen[bytes]) -> None:
    """A queue must not be left without a worker unnoticed, so stop and let the supervisor restart them all."""
    process.wait()
    if not stop_requested():
        os.kill(os.getpid(), signal.SIGTERM)


def log_as_server() -> None:
    """Raise Crewkeep's own loggers to the configured level. Libraries stay at warnings: their detail quotes prompts."""
    for name in ("project", "archive", "pipelines", "memory"):
        logging.getLogger(name).setLevel(settings.CREWKEEP_LOG_LEVEL)
    logging.getLogger("celery.apps.worker").setLevel(logging.INFO)
    # Celery leaves logging and standard output alone when this signal has a receiver.
    signals.setup_logging.connect(lambda **_: None, weak=False)


def require_redis(command: str) -> None:
    if not settings.CREWKEEP_REDIS_URL:
        raise InvalidInput(
            f"`crewkeep {command}` needs Redis to talk to other processes. Set CREWKEEP_REDIS_URL, "
            "or run `crewkeep serve`, which has workers and beat built in."
        )
