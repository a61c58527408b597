from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.core.management.base import CommandParser
from django.utils.timezone import localtime

from memory.jobs.locks import exclusive
from memory.management.base import CrewkeepCommand, to_json
from project.models import Chore
from project.schedule.chores import last_chore, run_chore
from project.schedule.routines import LONG_ROUTINES, ROUTINES, find_routine


@dataclass(frozen=True)
class Record:
    job: str
    status: str | None = None
    finished_at: datetime | None = None
    report: object = None
    error: str = ""


def record(name: str, chore: Chore | None) -> Record:
    return Record(name, chore.status, chore.finished_at, chore.report, chore.error) if chore else Record(name)


class Command(CrewkeepCommand):
    help = "Run a scheduled job now, or list what the long ones last did."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("job", nargs="?", choices=[routine.name for routine in ROUTINES])

    def run(self, *, job: str | None, **options: Any) -> list[Record]:
        if job is None:
            return [record(routine.name, last_chore(routine.name)) for routine in LONG_ROUTINES]
        if (routine := find_routine(job)).long:
            return [record(job, run_chore(job))]
        with exclusive(job):
            return [Record(job, Chore.Status.SUCCEEDED, report=routine.call())]

    def show(self, result: list[Record]) -> None:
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

    def failure(self, result: list[Record]) -> str | None:
        if not self.options["job"]:
            return None
        return "The job was cancelled." if result[0].status == Chore.Status.CANCELLED else result[0].error
