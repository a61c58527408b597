import sys
from typing import Any

from django.core.management.base import CommandParser

from memory.errors import InvalidInput
from memory.jobs.job import Queue
from memory.management.base import CrewkeepCommand
from project.processes.workers import log_as_server, require_redis, run_workers


class Command(CrewkeepCommand):
    help = "Run Celery workers. Needs Redis."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument(
            "--queue", action="append", type=Queue, choices=list(Queue), help="Work only this queue. May be repeated."
        )
        parser.add_argument("--concurrency", type=int, metavar="N", help="How many jobs the first queue does at once.")

    def run(self, **options: Any) -> None:
        if options["concurrency"] is not None and options["concurrency"] < 1:
            raise InvalidInput("--concurrency must be 1 or more.")
        require_redis("worker")
        log_as_server()
        sys.exit(run_workers(list(dict.fromkeys(options["queue"] or Queue)), children=options["concurrency"]))
