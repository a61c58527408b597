from typing import Any

from memory.management.base import CrewkeepCommand
from project.health.report import Report, check_health


class Command(CrewkeepCommand):
    help = "Check every part of the installation. Exits with 1 when one is bad."

    def run(self, **options: Any) -> Report:
        return check_health()

    def show(self, result: Report) -> None:
        rows = [(check.name, "ok" if check.ok else "BAD", check.detail) for check in result.checks]
        self.table(["Check", "Result", "Detail"], rows)

    def failure(self, result: Report) -> str | None:
        bad = [check.name for check in result.checks if not check.ok]
        return f"Not healthy: {', '.join(bad)}." if bad else None
