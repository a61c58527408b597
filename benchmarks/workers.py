"""How runs scale with a worker's places, when the model takes one second a call."""

from collections.abc import Iterator
from pathlib import Path

from benchmarks.crew_cluster import call_inside, cluster, do_runs, reply_after
from benchmarks.harness import Figure, seconds

RUNS_PER_PLACE = 6


def measure(data: Path) -> Iterator[Figure]:
    rates = {}
    with cluster(lambda _: reply_after(1)) as installation:
        for places in (1, 4):
            worker = installation.worker("--queue", "crews", "--concurrency", places)
            rates[places] = call_inside(installation, runs_a_minute, places)
            worker.stop()
    detail = f"{rates[4]:.1f} against {rates[1]:.1f} runs a minute"
    yield Figure(
        "Runs finished by a worker with four places, against one", rates[4] / rates[1], at_least=3.5, detail=detail
    )


def runs_a_minute(places: int) -> float:
    do_runs(places)  # The template is still importing CrewAI.
    count = places * RUNS_PER_PLACE
    return 60 * count / seconds(lambda: do_runs(count))
