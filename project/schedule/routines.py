"""The scheduled jobs and their default times."""

from dataclasses import dataclass
from typing import Any

from django.utils.module_loading import import_string
from django.utils.translation import gettext_lazy as _
from django_stubs_ext import StrOrPromise

from memory.errors import NotFound


@dataclass(frozen=True)
class Routine:
    name: str
    title: StrOrPromise
    function: str
    # Seconds between runs, or a crontab line in CREWKEEP_TIME_ZONE. With neither, it runs on request only.
    when: int | str | None
    # A long job runs as a Chore, which leaves a record and keeps the maintenance queue free for the short ones.
    long: bool = False

    @property
    def task(self) -> str:
        return f"crewkeep.{self.name}"

    def call(self) -> Any:
        return import_string(self.function)()


ROUTINES = (
    Routine("flush_logs", _("Flush chat logs"), "memory.chats.flushing.flush", 2),
    Routine("sweep", _("Sweep lost work"), "memory.jobs.sweep", 5),
    Routine("deliver_reminders", _("Deliver reminders"), "pipelines.reminders.delivery.deliver_reminders", 15),
    Routine("announce_versions", _("Announce new versions"), "memory.knowledge.announcements.announce_versions", 60),
    Routine("check_health", _("Check health"), "project.health.rounds.scheduled_round", 60),
    Routine("reread", _("Read old documents again"), "memory.knowledge.maintenance.reread_old_documents", 60),
    Routine("summarise", _("Summarise idle conversations"), "pipelines.learning.summarising.summarise_idle", 300, True),
    Routine("archive", _("Archive"), "archive.archiving.archive", 1800, True),
    Routine("check_index", _("Check the index"), "memory.knowledge.maintenance.check_index", 3600, True),
    Routine("embed_memories", _("Embed memories"), "memory.recall.indexing.index_missing", 3600, True),
    Routine("prune", _("Prune"), "project.schedule.pruning.prune", "40 2 * * *", True),
    Routine("backup", _("Back up"), "archive.backups.backup", "10 3 * * *", True),
    Routine("distill", _("Distill memories"), "pipelines.learning.distilling.distill_all", "10 4 * * 0", True),
    Routine("verify_archive", _("Verify the archive"), "archive.verifying.require_sound", None, True),
)
LONG_ROUTINES = tuple(routine for routine in ROUTINES if routine.long)


def find_routine(name: str) -> Routine:
    for routine in ROUTINES:
        if routine.name == name:
            return routine
    raise NotFound(f"There is no scheduled job {name!r}. The jobs are {', '.join(each.name for each in ROUTINES)}.")
