"""The records of running an installation: health samples, maintenance runs and API tokens."""

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from memory.jobs.job import UNFINISHED, Job, Queue


class HealthSample(models.Model):
    """One scheduled round of the health checks. The newest also says what the operator has been told."""

    created_at = models.DateTimeField(_("created"), default=timezone.now, db_index=True)
    ok = models.BooleanField(_("healthy"))
    checks = models.JSONField(_("checks"), help_text=_("The name, result and detail of each check."))
    alerted = models.JSONField(default=list, editable=False)
    recoveries_told_until = models.DateTimeField(default=timezone.now, editable=False)

    class Meta:
        verbose_name = _("health sample")
        verbose_name_plural = _("health samples")
        get_latest_by = "created_at"

    def __str__(self) -> str:
        return f"{self.created_at:%Y-%m-%d %H:%M:%S}"


class MaintenanceRun(Job):
    """One run of a long scheduled job, and the record of what it did."""

    queue = Queue.BACKGROUND
    # A command may hold the lock, for the same work or for work that must not overlap with this.
    wait_for_lock = 60

    name = models.CharField(_("name"), max_length=50)
    report = models.JSONField(_("report"), default=dict)

    class Meta:
        verbose_name = _("maintenance run")
        verbose_name_plural = _("maintenance runs")
        indexes = [models.Index(fields=["name", "-created_at"], name="maintenance_runs_by_name")]
        constraints = [
            models.UniqueConstraint(
                fields=["name"], condition=models.Q(status__in=UNFINISHED), name="one_maintenance_run_at_a_time"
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


class Token(models.Model):
    """A key to the HTTP API. Only its hash is stored."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens", verbose_name=_("user"))
    name = models.CharField(_("name"), max_length=100, blank=True)
    # The first characters, which let a person tell their tokens apart.
    prefix = models.CharField(_("prefix"), max_length=16, editable=False)
    digest = models.CharField(max_length=64, unique=True, editable=False)
    is_service = models.BooleanField(
        _("service token"), default=False, help_text=_("It may act for any named user who is not staff.")
    )
    acts_for_staff = models.BooleanField(
        _("acts for staff"),
        default=False,
        help_text=_("A service token may also act for staff, and use each user's permissions."),
    )
    # Empty for one from the command line, and once that person has been erased.
    issued_by = models.ForeignKey(
        User, models.SET_NULL, null=True, blank=True, related_name="issued_tokens", verbose_name=_("issued by")
    )
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    last_used_at = models.DateTimeField(_("last used"), null=True, blank=True)
    revoked_at = models.DateTimeField(_("revoked"), null=True, blank=True)

    class Meta:
        verbose_name = _("token")
        verbose_name_plural = _("tokens")

    def __str__(self) -> str:
        return f"{self.prefix}…"

    def may_act_for(self, user: User) -> bool:
        if user.pk == self.user_id:
            return True
        is_staff = user.is_staff or user.is_superuser
        return self.is_service and (self.acts_for_staff or not is_staff)
