from django.db import models
from django.utils.translation import gettext_lazy as _

from memory.jobs.job import UNFINISHED, Job, Queue


class Chore(Job):
    """One run of a long scheduled job, and the record of what it did."""

    queue = Queue.BACKGROUND
    performer = "project.schedule.chores.perform"

    name = models.CharField(_("name"), max_length=50)
    report = models.JSONField(_("report"), default=dict)

    class Meta:
        verbose_name = _("maintenance run")
        verbose_name_plural = _("maintenance runs")
        indexes = [models.Index(fields=["name", "-created_at"], name="chores_by_name")]
        constraints = [
            models.UniqueConstraint(
                fields=["name"], condition=models.Q(status__in=UNFINISHED), name="one_chore_at_a_time"
            )
        ]

    def __str__(self) -> str:
        return f"{self.name} {self.pk}"


class InstalledRoutine(models.Model):
    """Remembers that a default was put in the schedule, so that an operator may edit, rename or delete it for good."""

    name = models.CharField(max_length=50, primary_key=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name
