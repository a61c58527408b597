"""What durability costs: a three-task crew and an instant model, in a Celery worker and as a bare `kickoff()`."""

from collections.abc import Iterator
from pathlib import Path
from statistics import median

import psutil
from django.conf import settings

from benchmarks.crew_cluster import INPUTS, call_inside, cluster, do_runs
from benchmarks.harness import Figure, seconds

# Bounded caches, in CrewAI and below it, fill during a process's first hundred runs.
WARM_UP = 100
RUNS = 200


def measure(data: Path) -> Iterator[Figure]:
    with cluster(seconds_per_call=0) as installation:
        found = call_inside(installation, take_turns, installation.worker().pid)
    bare = found["bare"]
    for name, taken in (("in the worker", found["worked"]), ("from submission", found["waited"])):
        detail = f"{taken * 1000:.0f} ms against {bare * 1000:.0f} ms"
        yield Figure(f"A run {name}, against a bare kickoff", taken / bare, at_most=1.3, detail=detail)
    for name, limit in (("memory in MB", 1.05), ("sockets", 1), ("threads", 1.25)):
        before, after = found["before"][name], found["after"][name]
        yield Figure(f"Worker {name} after {RUNS} runs", after / before, at_most=limit, detail=f"{before} to {after}")


def take_turns(worker: int) -> dict:
    """The bare side is given every advantage: one model object throughout, and only `kickoff()` itself timed."""
    from crewai import LLM

    from tests.support.shapes import simple

    llm = LLM(
        f"openai/{settings.CREWKEEP_LLM_MODEL}",
        base_url=settings.CREWKEEP_LLM_BASE_URL,
        api_key=settings.CREWKEEP_LLM_API_KEY,
    )

    def turn() -> tuple[float, float, float]:
        crew = simple(llm=llm)
        bare = seconds(lambda: crew.kickoff(INPUTS))
        [run] = do_runs(1)
        assert run.started_at
        assert run.finished_at
        return bare, *((run.finished_at - start).total_seconds() for start in (run.started_at, run.created_at))  # type: ignore[return-value]

    for _ in range(WARM_UP):
        turn()
    before = footprint(worker)
    bare, worked, waited = map(median, zip(*(turn() for _ in range(RUNS)), strict=True))
    return {"bare": bare, "worked": worked, "waited": waited, "before": before, "after": footprint(worker)}


def footprint(pid: int) -> dict[str, int]:
    """Of the worker and its children. The sockets include every connection to PostgreSQL, Redis and the model."""
    family = [psutil.Process(pid), *psutil.Process(pid).children(recursive=True)]
    return {
        "memory in MB": sum(process.memory_full_info().pss for process in family) // 2**20,
        "sockets": sum(len(process.net_connections()) for process in family),
        "threads": sum(process.num_threads() for process in family),
    }
