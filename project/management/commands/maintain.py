from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.core.management.base import CommandParser
from django.utils.timezone import localtime

from memory.jobs.locks import exclusive
from memory.management.base import CrewkeepCommand, to_json
from project.models import MaintenanceRun
from project.schedule.maintenance import last_maintenance, run_maintenance
from project.schedule.routines import LONG_ROUTINES, ROUTINES, find_routine


@dataclass(frozen=True)
class RoutineRecord:
    job: str
    status: str | None = None
    finished_at: datetime | None = None
    report: object = None
    error: str = ""


def record(name: str, run: MaintenanceRun | None) -> RoutineRecord:
    if run is None:
        return RoutineRecord(name)
    return RoutineRecord(name, run.status, run.finished_at, run.report, run.error)


class Command(CrewkeepCommand):
    help = "Run a scheduled job now, or list what the long ones last did."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("job", nargs="?", choices=[routine.name for routine in ROUTINES])

    def run(self, *, job: str | None, **options: Any) -> list[RoutineRecord]:
        if job is None:
            return [record(routine.name, last_maintenance(routine.name)) for routine in LONG_ROUTINES]
        routine = find_routine(job)
        if routine.long:
            return [record(job, run_maintenance(job))]
        with exclusive(job):
            return [RoutineRecord(job, MaintenanceRun.Status.SUCCEEDED, report=routine.call())]

    def show(self, result: list[RoutineRecord]) -> None:
        self.table(
            ["Job", "Status", "Finished", "Result"],
            [
                (
                    each.job,
                    each.status or "never run",
                    each.finished_at and f"{localtime(each.finished_at):%Y-%m-%d %H:%M}",
                    each.error or (to_json(each.report) if each.report else ""),
                )
                for each in result
            ],
        )

    def failure(self, result: list[RoutineRecord]) -> str | None:
        if not self.options["job"]:
            return None
        return "The job was cancelled." if result[0].status == MaintenanceRun.Status.CANCELLED else result[0].error
