"""The checks. Each returns what it found, or raises the problem."""

import secrets
import shutil
import tempfile
from collections.abc import Callable
from dataclasses import dataclass
from datetime import datetime, timedelta

from django.conf import settings
from django.db import connection
from django.db.models import Max, Min
from django.db.models.functions import Coalesce
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django_celery_beat.models import PeriodicTask
from django_stubs_ext import StrOrPromise

from memory import redis_server, storage
from memory.chats.entries import backlog
from memory.database import require_migrated
from memory.errors import Unavailable
from memory.jobs import processes
from memory.jobs.job import DUE, Queue, Status
from memory.knowledge.maintenance import chroma_problem, index_problem
from memory.recall.embeddings import stale_vectors
from pipelines.models import Run
from project.models import MaintenanceRun
from project.schedule.entries import problem_of
from project.schedule.maintenance import last_maintenance
from project.schedule.routines import LONG_ROUTINES, Routine

OVERDUE_AFTER = timedelta(minutes=30)
LEAST_FREE_MB = 100
NO_SERVER = "No server is running, so each command does its own work."


@dataclass(frozen=True)
class Probe:
    name: str
    title: StrOrPromise
    look: Callable[[], str]
    # It is left out while one of these is bad, so that one outage is one finding.
    needs: tuple[str, ...] = ()


def disk() -> str:
    home = settings.CREWKEEP_HOME
    try:
        # A quota or a read-only disk does not show in the free space.
        with tempfile.TemporaryFile(dir=home) as file:
            file.write(bytes(4096))
    except OSError as error:
        raise Unavailable(f"Nothing can be written in {home}: {error.strerror}. Free some space.") from None
    free = shutil.disk_usage(home).free // 2**20
    if free < LEAST_FREE_MB:
        raise Unavailable(f"The disk of {home} has only {free:,} MB free. Free some space.")
    return f"{free:,} MB are free."


def database() -> str:
    with connection.cursor() as cursor:
        cursor.execute("SELECT 1")
    return f"{connection.display_name} answers."


def migrations() -> str:
    require_migrated()
    return "None is pending."


def redis() -> str:
    client = redis_server.client()
    if client is None:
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
    running = processes.running()
    if not running and not settings.CREWKEEP_REDIS_URL:
        return NO_SERVER
    idle = [queue for queue in Queue if queue not in running]
    if idle:
        raise Unavailable(f"No worker is alive for {', '.join(idle)}. Start `crewkeep worker`.")
    return "Every queue has a worker."


def beat() -> str:
    if processes.BEAT in processes.running():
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


def schedules() -> str:
    entries = PeriodicTask.objects.filter(enabled=True).order_by("name")
    problems = {entry.name: problem_of(entry) for entry in entries}
    found = [f"The schedule {name!r} cannot run. {problem}" for name, problem in problems.items() if problem]
    if found:
        raise Unavailable(" ".join(found))
    return "Every schedule that is switched on can run."


def scheduled_jobs() -> str:
    is_served = processes.BEAT in processes.running()
    problems: list[str] = []
    remarks: list[str] = []
    for routine in LONG_ROUTINES:
        entry = PeriodicTask.objects.filter(task=routine.task, enabled=True).first()
        if is_served and entry and is_overdue(routine, entry):
            problems.append(f"The job {routine.name} is overdue. Run `crewkeep maintain {routine.name}`.")
        elif failure := failure_of(routine):
            # An outage of Chroma fails this job, and is the finding of Chroma's own check.
            is_chromas = routine.name == "check_index" and settings.CREWKEEP_CHROMA_URL
            is_switched_off = routine.when and not entry
            if is_chromas or is_switched_off:
                remarks.append(failure)
            else:
                problems.append(failure)
    if problems:
        raise Unavailable(" ".join(problems))
    return " ".join(remarks) or ("None is overdue, and none has failed." if is_served else NO_SERVER)


def is_overdue(routine: Routine, entry: PeriodicTask) -> bool:
    latest = last_maintenance(routine.name)
    if latest and latest.is_active:
        return latest.status != Status.RUNNING and timezone.now() - latest.created_at > OVERDUE_AFTER
    if problem_of(entry):
        return False
    # Counted from an edit too: a job that was just enabled is not late.
    since = max(filter(None, [entry.date_changed, entry.start_time, latest and latest.created_at]))
    return entry.schedule.remaining_estimate(timezone.localtime(since)) < -OVERDUE_AFTER


def failure_of(routine: Routine) -> str | None:
    """Only a success puts a failure right. A run that was cancelled says nothing."""
    ended = MaintenanceRun.objects.filter(name=routine.name, status__in=[Status.SUCCEEDED, Status.FAILED])
    last = ended.order_by("-created_at").first()
    return f"The job {routine.name} failed: {last.error}" if last and last.status == Status.FAILED else None


PROBES = (
    Probe("disk", _("Disk"), disk),
    Probe("database", _("Database"), database),
    Probe("redis", "Redis", redis),
    Probe("storage", _("Storage"), stored_files),
    Probe("migrations", _("Migrations"), migrations, needs=("database",)),
    Probe("workers", _("Workers"), workers, needs=("redis",)),
    Probe("beat", _("Scheduler"), beat, needs=("redis", "database")),
    Probe("chroma", "Chroma", chroma, needs=("migrations",)),
    Probe("embedder", _("Embedder"), embedder, needs=("migrations",)),
    Probe("queued_runs", _("Queued runs"), queued_runs, needs=("migrations", "workers")),
    Probe("chat_log", _("Chat log"), chat_log, needs=("workers", "beat")),
    Probe("schedules", _("Schedules"), schedules, needs=("migrations",)),
    Probe("scheduled_jobs", _("Scheduled jobs"), scheduled_jobs, needs=("migrations", "storage", "workers", "beat")),
)
