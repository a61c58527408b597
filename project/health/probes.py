"""The checks. Each returns what it found, or raises the problem."""

import secrets
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db import connection
from django.db.models import Max, Min
from django.db.models.functions import Coalesce
from django.utils import timezone
from django_celery_beat.models import PeriodicTask

from memory import redis_server, storage
from memory.chats.stream import backlog
from memory.database import require_migrated
from memory.errors import Unavailable
from memory.jobs import Queue, Status, presence
from memory.jobs.job import DUE
from memory.knowledge.health import chroma_problem, index_problem
from memory.recall.indexing import stale_vectors
from pipelines.models import Run
from project.models import Chore
from project.schedule.chores import last_chore
from project.schedule.routines import LONG_ROUTINES, Routine

OVERDUE_AFTER = timedelta(minutes=30)
NO_SERVER = "No server is running, so each command does its own work."


@dataclass(frozen=True)
class Probe:
    name: str
    look: Callable[[], str]
    # It is left out while one of these is bad, so that one outage is one finding.
    needs: tuple[str, ...] = ()


def database() -> str:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return f"{connection.display_name} answers."


def migrations() -> str:
    require_migrated()
    return "None is pending."


def redis() -> str:
    if (client := redis_server.client()) is None:
        return "Not used."
    # A Redis that is full or read-only still answers a ping.
    client.set(redis_server.key("health"), 1, ex=60)
    return "Redis answers."


def chroma() -> str:
    if not settings.CREWKEEP_CHROMA_URL:
        return "Not used."
    if problem := chroma_problem():
        raise Unavailable(problem)
    return "Chroma answers, and is in step with SQL."


def embedder() -> str:
    if problem := index_problem():
        raise Unavailable(problem)
    if stale := stale_vectors():
        raise Unavailable(
            f"The embedder changed from {', '.join(sorted(stale))}, so {sum(stale.values()):,} memories are recalled "
            "by keywords alone. Run `crewkeep reindex`."
        )
    if settings.CREWKEEP_EMBEDDER == "none":
        return "Not used."
    return f"The stored vectors match {settings.CREWKEEP_EMBEDDER}."


def stored_files() -> str:
    key, content = f"tmp/health-{secrets.token_hex(8)}", secrets.token_bytes(32)
    storage.write(key, content)
    read_back = storage.read(key)
    storage.delete(key)
    if read_back != content:
        raise Unavailable("Storage returned other bytes than were written. Check the server and its disks.")
    return "A file was written, read and deleted."


def workers() -> str:
    running = presence.running()
    if not running and not settings.CREWKEEP_REDIS_URL:
        return NO_SERVER
    if idle := [queue for queue in Queue if queue not in running]:
        raise Unavailable(f"No worker is alive for {', '.join(idle)}. Start `crewkeep worker`.")
    return "Every queue has a worker."


def beat() -> str:
    if presence.BEAT in presence.running():
        return "Beat is alive."
    if settings.CREWKEEP_REDIS_URL:
        raise Unavailable("Beat is not alive, so nothing scheduled runs. Start `crewkeep beat`.")
    return NO_SERVER


def queued_runs() -> str:
    return judge_wait("run", oldest_queued_run(), "Start `crewkeep serve`, or more workers.")


def oldest_queued_run() -> datetime | None:
    """When the run that has waited longest was queued: at its last event, or else when it was made."""
    runs = Run.objects.filter(DUE).annotate(since=Coalesce(Max("events__created_at"), "created_at"))
    return runs.aggregate(oldest=Min("since"))["oldest"]


def chat_log() -> str:
    return judge_wait("log entry", backlog().oldest, "Check that the job that flushes chat logs is enabled.")


def judge_wait(thing: str, since: datetime | None, advice: str) -> str:
    if since is None:
        return f"No {thing} is waiting."
    waited = (timezone.now() - since).total_seconds()
    finding = f"The oldest {thing} has waited {waited:.0f} s."
    if waited > settings.CREWKEEP_HEALTH_BACKLOG_SECONDS:
        raise Unavailable(f"{finding} {advice}")
    return finding


def scheduled_jobs() -> str:
    if presence.BEAT not in presence.running():
        return NO_SERVER
    if problems := [problem for routine in LONG_ROUTINES if (problem := schedule_problem(routine))]:
        raise Unavailable(" ".join(problems))
    return "None is overdue, and none has failed."


def schedule_problem(routine: Routine) -> str | None:
    entry = PeriodicTask.objects.filter(task=routine.task, enabled=True).first()
    if entry is None:
        return None
    latest = last_chore(routine.name)
    if latest and latest.status == Status.RUNNING:
        return failure_of(routine)
    # Counted from an edit too: a job that was just enabled is not late.
    since = max(latest.created_at, entry.date_changed) if latest else entry.date_changed
    stuck = latest and latest.is_active and timezone.now() - latest.created_at > OVERDUE_AFTER
    if stuck or entry.schedule.remaining_estimate(timezone.localtime(since)) < -OVERDUE_AFTER:
        return f"The job {routine.name} is overdue. Run `crewkeep maintain {routine.name}`."
    return failure_of(routine)


def failure_of(routine: Routine) -> str | None:
    # An outage of Chroma fails this job, and is the finding of Chroma's own check.
    if routine.name == "check_index" and settings.CREWKEEP_CHROMA_URL:
        return None
    ended = Chore.objects.filter(name=routine.name).exclude(finished_at=None).order_by("-created_at").first()
    return f"The job {routine.name} failed: {ended.error}" if ended and ended.status == Status.FAILED else None


PROBES = (
    Probe("database", database),
    Probe("redis", redis),
    Probe("storage", stored_files),
    Probe("migrations", migrations, needs=("database",)),
    Probe("workers", workers, needs=("redis",)),
    Probe("beat", beat, needs=("redis", "database")),
    Probe("chroma", chroma, needs=("migrations",)),
    Probe("embedder", embedder, needs=("migrations",)),
    Probe("queued_runs", queued_runs, needs=("migrations", "workers")),
    Probe("chat_log", chat_log, needs=("workers", "beat")),
    Probe("scheduled_jobs", scheduled_jobs, needs=("migrations", "storage", "workers", "beat")),
)
