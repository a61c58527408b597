"""Workers and beat as threads of one process, on Celery's in-memory broker."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from celery import Celery
from celery.beat import Service
from celery.worker import WorkController, state

from memory.errors import Unavailable
from memory.jobs import job
from memory.jobs.job import Queue
from memory.jobs.locks import file_lock
from memory.jobs.processes import every, request_stop, stop_requested
from memory.jobs.sweeper import sweep
from memory.jobs.turns import taking_turns
from project.celery import app
from project.processes.beat import Scheduler
from project.processes.workers import concurrency, lanes


@contextmanager
def embedded_workers() -> Iterator[None]:
    with file_lock("serve"):
        job.embedded_workers.set()
        app.loader.import_default_modules()
        beat = Service(app, max_interval=1, scheduler_cls=Scheduler)
        workers = [make_worker(queue) for queue in Queue]
        broken = threading.Event()
        threads: list[threading.Thread] = []
        try:
            threads += (start_vital(worker.start, broken) for worker in workers)
            threads.append(start_vital(beat.start, broken))
            # The broker reaches only this process, so rows that commands queued have to be looked for.
            with every(1, sweep, name="sweeper"), taking_turns(lanes(concurrency(Queue.CREWS))):
                yield
        finally:
            request_stop()
            beat.stop()
            # Each worker sees this in its own thread, and stops once its jobs have ended or handed back.
            state.should_stop = os.EX_OK  # type: ignore[assignment]  # The stubs say None.
            for thread in threads:
                thread.join()
            if broken.is_set():
                raise Unavailable("A worker or beat ended by itself, so the server has stopped. The log has the cause.")


def make_worker(queue: Queue) -> WorkController:
    # A Celery app remembers which queues it consumes, so workers in one process cannot share an app.
    own_app = Celery(f"crewkeep-{queue}", set_as_current=False)
    own_app.config_from_object("django.conf:settings", namespace="CELERY")
    return WorkController(
        app=own_app,
        queues=[str(queue)],
        hostname=f"{queue}@embedded",
        pool_cls="threads",
        concurrency=concurrency(queue),
        without_gossip=True,
        without_mingle=True,
        without_heartbeat=True,
    )


def start_vital(target: Callable[[], object], broken: threading.Event) -> threading.Thread:
    """A thread that stops the whole server if it ends, since half a server would go unnoticed."""

    def run() -> None:
        try:
            target()
        finally:
            if not stop_requested():
                broken.set()
                os.kill(os.getpid(), signal.SIGTERM)

    thread = threading.Thread(target=run, daemon=True)
    thread.start()
    return thread
