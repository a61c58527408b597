from typing import Any

from memory.database import require_migrated
from memory.management.base import CrewkeepCommand
from project.processes.beat import run_beat
from project.processes.workers import log_as_server, require_redis


class Command(CrewkeepCommand):
    help = "Publish scheduled jobs to the workers. Needs Redis. Run exactly one."

    def run(self, **options: Any) -> None:
        require_redis("beat")
        require_migrated()
        log_as_server()
        run_beat()
