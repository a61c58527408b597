"""Runs the checks side by side, each with a time-out."""

import threading
import time
from collections.abc import Collection
from concurrent.futures import Future, wait
from dataclasses import dataclass

from django.conf import settings
from django.db import connection

from memory.errors import CrewkeepError, NotFound, first_line
from project.health.probes import PROBES, Probe


@dataclass(frozen=True)
class Check:
    name: str
    ok: bool
    detail: str


@dataclass(frozen=True)
class HealthReport:
    ok: bool
    checks: list[Check]


def check_health(only: Collection[str] = ()) -> HealthReport:
    """A check whose prerequisite is bad is left out, since it could only repeat that finding."""
    results: dict[str, Check] = {}
    remaining = with_prerequisites(only) if only else list(PROBES)
    while True:
        passed = {name for name, check in results.items() if check.ok}
        ready = [probe for probe in remaining if passed.issuperset(probe.needs)]
        if not ready:
            break
        started = {probe.name: start(probe) for probe in ready}
        wait(started.values(), timeout=settings.CREWKEEP_HEALTH_TIMEOUT_SECONDS)
        results |= {name: future.result() if future.done() else timed_out(name) for name, future in started.items()}
        remaining = [probe for probe in remaining if probe not in ready]
    checks = [results[probe.name] for probe in PROBES if probe.name in results]
    return HealthReport(all(check.ok for check in checks), checks)


def confirmed_health(only: Collection[str] = ()) -> HealthReport:
    """For alerts. A server that stops in mid-round makes the checks that need it fail, which a second look clears."""
    report = check_health(only)
    return report if report.ok else check_health(only)


def with_prerequisites(names: Collection[str]) -> list[Probe]:
    wanted = set(names)
    unknown = wanted - {probe.name for probe in PROBES}
    if unknown:
        raise NotFound(f"There is no check named {min(unknown)}. `crewkeep health --help` lists them.")
    # A probe stands after all that it needs.
    for probe in reversed(PROBES):
        if probe.name in wanted:
            wanted.update(probe.needs)
    return [probe for probe in PROBES if probe.name in wanted]


def start(probe: Probe) -> Future[Check]:
    # Not a pool, whose threads would keep the process from exiting while a server hangs.
    future: Future[Check] = Future()
    threading.Thread(target=lambda: future.set_result(run(probe)), name=f"check-{probe.name}", daemon=True).start()
    return future


def run(probe: Probe) -> Check:
    try:
        return Check(probe.name, True, probe.look())
    except CrewkeepError as problem:
        return Check(probe.name, False, str(problem))
    except Exception as error:
        return Check(probe.name, False, f"{first_line(error)}. Check that the server is running, and its address.")
    finally:
        connection.close()


def timed_out(name: str) -> Check:
    return Check(name, False, f"No answer within {settings.CREWKEEP_HEALTH_TIMEOUT_SECONDS:g} s.")


class RecentReport:
    """One report shared by all callers for a few seconds, so that polling costs the servers little."""

    MAX_AGE_SECONDS = 5

    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.report: HealthReport | None = None
        self.made_at = 0.0

    def __call__(self) -> HealthReport:
        with self.lock:
            if self.report is None or time.monotonic() - self.made_at > self.MAX_AGE_SECONDS:
                self.report, self.made_at = check_health(), time.monotonic()
            return self.report


recent_report = RecentReport()
