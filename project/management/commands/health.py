from typing import Any

from django.core.management.base import CommandParser

from memory.management.base import CrewkeepCommand
from project.health.probes import PROBES
from project.health.report import HealthReport, check_health


class Command(CrewkeepCommand):
    help = "Check every part of the installation. Exits with 1 when one is bad."

    def add_arguments(self, parser: CommandParser) -> None:
        names = ", ".join(probe.name for probe in PROBES)
        parser.add_argument("names", nargs="*", metavar="CHECK", help=f"Only these and what they need: {names}.")

    def run(self, *, names: list[str], **options: Any) -> HealthReport:
        return check_health(names)

    def show(self, result: HealthReport) -> None:
        rows = [(check.name, "ok" if check.ok else "BAD", check.detail) for check in result.checks]
        self.table(["Check", "Result", "Detail"], rows)

    def failure(self, result: HealthReport) -> str | None:
        bad = [check.name for check in result.checks if not check.ok]
        return f"Not healthy: {', '.join(bad)}." if bad else None
