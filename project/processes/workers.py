"""Celery workers on Redis. Each queue has a worker process of its own."""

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

from memory.errors import InvalidInput
from memory.jobs import Queue, presence, shutdown
from memory.jobs.turns import taking_turns
from pipelines.engine.processes.process import template
from pipelines.runs.lanes import lanes
from project.celery import app


def concurrency(queue: Queue) -> int:
    return {
        Queue.CREWS: settings.CREWKEEP_CREWS_CONCURRENCY,
        Queue.BACKGROUND: settings.CREWKEEP_BACKGROUND_CONCURRENCY,
        Queue.MAINTENANCE: 2,
    }[queue]


def require_redis(command: str) -> None:
    if not settings.CREWKEEP_REDIS_URL:
        raise InvalidInput(
            f"`crewkeep {command}` needs Redis to talk to other processes. Set CREWKEEP_REDIS_URL, "
            "or run `crewkeep serve`, which has workers and beat built in."
        )


def run_workers(queues: Sequence[Queue], *, children: int | None = None) -> int:
    """Work the first queue in this process, and each other one in a companion. Return the exit code."""
    with companions(queues[1:]):
        return run_worker(queues[0], children or concurrency(queues[0]))


def run_worker(queue: Queue, children: int) -> int:
    connections.close_all()
    # The command has checked the settings. Celery would add Django's other checks, which import the whole web stack.
    os.environ["CELERY_SKIP_CHECKS"] = "1"
    signals.worker_shutting_down.connect(lambda **_: shutdown.request(), weak=False)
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
    with presence.present(queue), ExitStack() as stack:
        if queue == Queue.CREWS:
            template.open()
            stack.enter_context(taking_turns(lanes(children)))
        worker.start()
    return worker.exitcode or 0


@contextmanager
def companions(queues: Sequence[Queue]) -> Iterator[None]:
    """Worker processes that live and die with this one."""
    # -P keeps a stray `project.py` in the working folder from being imported.
    command = [sys.executable, "-P", "-m", "project", "worker", "--queue"]
    environment = os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)}
    started = [
        subprocess.Popen([*command, queue], env=environment, preexec_fn=lambda: set_pdeathsig("SIGKILL"))
        for queue in queues
    ]
    for process in started:
        threading.Thread(target=stop_after, args=[process], daemon=True).start()
    try:
        yield
    finally:
        shutdown.request()
        for process in started:
            process.terminate()
        for process in started:
            process.wait()


def stop_after(process: subprocess.Popen[bytes]) -> None:
    """A queue must not be left without a worker unnoticed, so stop and let the supervisor restart them all."""
    process.wait()
    if not shutdown.requested():
        os.kill(os.getpid(), signal.SIGTERM)
