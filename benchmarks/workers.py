"""How runs scale with worker processes, when the model takes one second a call."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.crew_cluster import call_inside, cluster, do_runs
from benchmarks.harness import Figure, seconds

RUNS_PER_PROCESS = 6


def measure(data: Path) -> Iterator[Figure]:
    rates = {}
    with cluster(seconds_per_call=1) as installation:
        for processes in (1, 4):
            worker = installation.worker("--queue", "crews", "--concurrency", processes)
            rates[processes] = call_inside(installation, runs_a_minute, processes)
            worker.stop()
    detail = f"{rates[4]:.1f} against {rates[1]:.1f} runs a minute"
    yield Figure(
        "Runs finished by four worker processes, against one", rates[4] / rates[1], at_least=3.5, detail=detail
    )


def runs_a_minute(processes: int) -> float:
    do_runs(processes)  # Each process's first run loads what CrewAI imports late.
    count = processes * RUNS_PER_PROCESS
    return 60 * count / seconds(lambda: do_runs(count))
