"""What benchmarks share. A benchmark is a module with `measure(data: Path) -> Iterator[Figure]`.

It runs in a process of its own, with Django set up on a new embedded installation.
"""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from statistics import median
from typing import TypeVar

T = TypeVar("T")

# The variable that tells the processes of a benchmark about `--sqlite`.
ON_SQLITE = "BENCHMARK_ON_SQLITE"


class Skipped(Exception):
    """A data set or a peer is not there. The message says how to get it."""


@dataclass(frozen=True)
class Figure:
    name: str
    value: float
    at_least: float | None = None
    at_most: float | None = None
    # The measurements behind a ratio, such as "12 ms against 31 ms".
    detail: str = ""

    @property
    def target(self) -> str:
        bounds = {"≥": self.at_least, "≤": self.at_most}
        return " ".join(f"{sign} {bound:g}" for sign, bound in bounds.items() if bound is not None)

    @property
    def missed(self) -> bool:
        too_low = self.at_least is not None and self.value < self.at_least
        return too_low or (self.at_most is not None and self.value > self.at_most)


def seconds(action: Callable[[], object]) -> float:
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def interleaved_medians(cases: Iterable[T], *sides: Callable[[T], object]) -> list[float]:
    """Each side's median seconds over the cases. The sides take turns, so that a busy machine slows them alike."""
    timings: list[list[float]] = [[] for _ in sides]
    for case in cases:
        for side, taken in zip(sides, timings, strict=True):
            start = time.perf_counter()
            side(case)
            taken.append(time.perf_counter() - start)
    return [median(taken) for taken in timings]
