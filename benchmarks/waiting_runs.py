"""What 100 runs cost one worker while they all wait on a slow model."""

import threading
import time
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path

import psutil
import psycopg2

from benchmarks.crew_cluster import call_inside, cluster, do_runs
from benchmarks.harness import Figure

RUNS = 100
# Longer than a lease, so that every run has renewed its own.
WAIT_SECONDS = 35


def measure(data: Path) -> Iterator[Figure]:
    waiting, released = [], threading.Event()

    def reply(request: object) -> str:
        waiting.append(request)
        released.wait()
        return "A paragraph about sheep."

    with (
        cluster(reply) as installation,
        closing(psycopg2.connect(installation.env["CREWKEEP_DATABASE_URL"])) as watcher,
    ):
        watcher.autocommit = True
        worker = psutil.Process(installation.worker("--queue", "crews", "--concurrency", RUNS).pid)
        attempts: list[int] = []
        submitter = threading.Thread(target=lambda: attempts.append(call_inside(installation, attempts_of, RUNS)))
        submitter.start()
        connections, megabytes, all_wait_since = 0, 0.0, float("inf")
        while submitter.is_alive():
            with watcher.cursor() as cursor:
                cursor.execute("SELECT count(*) - 1 FROM pg_stat_activity WHERE backend_type = 'client backend'")
                connections = max(connections, *cursor.fetchone())
            if len(waiting) >= RUNS:
                all_wait_since = min(all_wait_since, time.monotonic())
            if not released.is_set() and time.monotonic() - all_wait_since > WAIT_SECONDS:
                family = [worker, *worker.children(recursive=True)]
                megabytes = sum(process.memory_full_info().pss for process in family) / 2**20
                released.set()
            time.sleep(0.05)
    detail = f"{megabytes:.0f} MB in all, with the worker and its template"
    yield Figure(f"MB for each of {RUNS} waiting runs", megabytes / RUNS, at_most=60, detail=detail)
    yield Figure("The most connections to PostgreSQL at any time", connections, at_most=100)
    yield Figure("Attempts for each run", attempts[0] / RUNS, at_most=1)


def attempts_of(count: int) -> int:
    return sum(run.attempt for run in do_runs(count))
