"""What durability costs: a three-task crew and an instant model, in a Celery worker and as a bare `kickoff()`."""

import runpy
import subprocess
import sys
import time
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from statistics import median

import psutil
from django.conf import settings

from benchmarks.crew_cluster import CREW, INPUTS, call_inside, cluster, do_runs, reply_after
from benchmarks.harness import Figure, seconds

WARM_UP = 10
RUNS = 50
COLD_RUNS = 5
PAUSE_SECONDS = 0.25
REST_SECONDS = 2
MAIN = f"""
{CREW}
import os
from crewai import LLM

llm = LLM("openai/scripted", base_url=os.environ["CREWKEEP_LLM_BASE_URL"], api_key="none")
simple(llm=llm).kickoff({INPUTS})
"""


def measure(data: Path) -> Iterator[Figure]:
    with cluster(lambda _: reply_after(0)) as installation:
        found = call_inside(installation, take_turns, installation.worker().pid)
    bare = found["bare"]
    for name, taken in (("in the worker", found["worked"]), ("from submission", found["waited"])):
        detail = f"{taken * 1000:.0f} ms against {bare * 1000:.0f} ms"
        yield Figure(f"A run {name}, against a bare kickoff", taken / bare, at_most=2, detail=detail)
    detail = f"{found['waited'] * 1000:.0f} ms against {found['cold'] * 1000:.0f} ms"
    yield Figure(
        "A run from submission, against a cold script", found["waited"] / found["cold"], at_most=0.1, detail=detail
    )
    for name, limit in (("memory in MB", 1.05), ("sockets", 1), ("threads", 1.25)):
        before, after = found["before"][name], found["after"][name]
        yield Figure(f"Worker {name} after {RUNS} runs", after / before, at_most=limit, detail=f"{before} to {after}")


def take_turns(worker: int) -> dict:
    """The bare side is given every advantage: one model object throughout, and only `kickoff()` itself timed."""
    from crewai import LLM

    simple = runpy.run_path("project/main.py")["simple"]

    llm = LLM(
        f"openai/{settings.CREWKEEP_LLM_MODEL}",
        base_url=settings.CREWKEEP_LLM_BASE_URL,
        api_key=settings.CREWKEEP_LLM_API_KEY,
    )

    def turn() -> tuple[float, float, float]:
        crew = simple(llm=llm)
        # After a run the worker gets a process ready for the next, which must not slow the bare side.
        time.sleep(PAUSE_SECONDS)
        bare = seconds(lambda: crew.kickoff(INPUTS))
        [run] = do_runs(1)
        assert run.started_at
        assert run.finished_at
        return bare, *((run.finished_at - start).total_seconds() for start in (run.started_at, run.created_at))  # type: ignore[return-value]

    for _ in range(WARM_UP):
        turn()
    before = footprint(worker)
    bare, worked, waited = map(median, zip(*(turn() for _ in range(RUNS)), strict=True))
    script = partial(subprocess.run, [sys.executable, "-c", MAIN], check=True, capture_output=True)
    cold = median(seconds(script) for _ in range(COLD_RUNS))
    return {
        "cold": cold,
        "bare": bare,
        "worked": worked,
        "waited": waited,
        "before": before,
        "after": footprint(worker),
    }


def footprint(pid: int) -> dict[str, int]:
    """Of the worker and its children. The sockets include every connection to PostgreSQL, Redis and the model."""
    # Straight after a run, its process may still be ending and the next one's still starting.
    time.sleep(REST_SECONDS)
    family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return {
        "memory in MB": sum(process.memory_full_info().pss for process in family) // 2**20,
        "sockets": sum(len(process.net_connections()) for process in family),
        "threads": sum(process.num_threads() for process in family),
    }
