import signal
import sys
from contextlib import ExitStack
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User
from django.core.management.base import CommandParser

from memory.database import require_migrated
from memory.jobs.processes import WEB, present
from memory.management.base import CrewkeepCommand
from project.health.alerts import watchdog
from project.processes.embedded import embedded_workers
from project.processes.web import HttpServer
from project.processes.workers import log_as_server


class Command(CrewkeepCommand):
    help = "Serve the chat page, the admin and the API. Without Redis, run workers and beat in this process too."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="The address to listen on. Default: %(default)s.")
        parser.add_argument("--port", type=int, default=8000, help="Default: %(default)s.")

    def run(self, *, host: str, port: int, **options: Any) -> None:
        require_migrated()
        log_as_server()
        server = HttpServer(host, port)
        signal.signal(signal.SIGTERM, lambda *_: sys.exit())
        with ExitStack() as parts:
            parts.enter_context(present(WEB) if settings.CREWKEEP_REDIS_URL else embedded_workers())
            parts.enter_context(watchdog())
            self.welcome(f"http://[{host}]:{port}" if ":" in host else f"http://{host}:{port}")
            server.serve_until_stopped()
            self.say("Stopping. Each run hands back at its next call, and resumes at the next start.")

    def welcome(self, url: str) -> None:
        self.say(f"Crewkeep is serving {url}/ with the admin at {url}/admin/", style="bold")
        if settings.CREWKEEP_REDIS_URL:
            self.say("Redis is set, so jobs are left to `crewkeep worker` and `crewkeep beat`.")
        if not settings.CREWKEEP_LLM_MODEL:
            self.say("No chat model is set, so answers are quoted clauses. Set CREWKEEP_LLM_MODEL to use one.")
        if not User.objects.filter(is_superuser=True, is_active=True).exists():
            self.say("There is no login yet. In another terminal, run `crewkeep createsuperuser`.", style="yellow")
