"""The admin's front page. Each panel needs the permission to view what it sums up."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from datetime import date, datetime, time, timedelta
from typing import Any

from django.contrib.auth.models import User
from django.db.models import Count, F, Q, QuerySet, Sum
from django.db.models.functions import TruncDate
from django.utils import timezone
from django.utils.translation import gettext_lazy as _
from django_celery_beat.models import PeriodicTask

from archive.cold.tiers import tier_sizes
from memory.jobs.job import Status
from memory.knowledge.access import visible_uploads, visible_versions
from pipelines.models import Run
from project.admin.jobs import titled
from project.admin.restricted import readable
from project.health.report import recent_report
from project.schedule.maintenance import last_maintenance
from project.schedule.routines import ROUTINES

DAYS = 14
ROWS = 3
TIERS = {"hot": _("Hot (Redis)"), "warm": _("Warm (SQL)"), "cold": _("Cold (archive)")}


@dataclass(frozen=True)
class Bar:
    """One day of a column chart. Heights are in percent of the tallest."""

    day: date
    value: int
    height: float
    failed: int
    failed_height: float


@dataclass(frozen=True)
class Chart:
    title: Any
    total: int
    bars: list[Bar]


def overview_for(user: User) -> dict[str, Any]:
    panels: dict[str, Callable[[], dict[str, Any]]] = {
        "project.view_healthsample": lambda: {"checks": titled([asdict(check) for check in recent_report().checks])},
        "pipelines.view_run": lambda: runs_panel(readable(Run.objects.all(), user)),
        "project.view_maintenancerun": jobs_panel,
        "archive.view_segment": tiers_panel,
    }
    shown = [panel() for needed, panel in panels.items() if user.has_perm(needed)]
    if user.has_perm("knowledge.view_document") or user.has_perm("knowledge.change_document"):
        shown.append(documents_panel(user))
    return {name: value for panel in shown for name, value in panel.items()}


def documents_panel(user: User) -> dict[str, Any]:
    versions, uploads = visible_versions(user=user).select_related("document"), visible_uploads(user=user)
    coming = versions.standing().filter(effective_on__gt=timezone.localdate()).order_by("effective_on")
    return {
        "documents": {"in_force": versions.in_force().count(), "coming": coming[:ROWS]},
        "failed_uploads": recent_failures(
            uploads if user.has_perm("knowledge.view_ingestion") else uploads.filter(user=user)
        ),
    }


def recent_failures(jobs: QuerySet) -> QuerySet:
    since = timezone.now() - timedelta(days=DAYS)
    return jobs.filter(status=Status.FAILED, created_at__gte=since).order_by("-created_at")[:ROWS]


def runs_panel(shown: QuerySet[Run]) -> dict[str, Any]:
    days = [timezone.localdate() - timedelta(days=ago) for ago in reversed(range(DAYS))]
    recent = Run.objects.filter(created_at__gte=timezone.make_aware(datetime.combine(days[0], time())))
    rows = recent.values(day=TruncDate("created_at")).annotate(
        runs=Count("pk"),
        failed=Count("pk", filter=Q(status=Status.FAILED)),
        tokens=Sum(F("prompt_tokens") + F("completion_tokens")),
    )
    runs, failed, tokens = ({row["day"]: row[name] for row in rows} for name in ("runs", "failed", "tokens"))
    waiting = shown.filter(status=Status.WAITING)
    return {
        "charts": [chart(_("Runs"), days, runs, failed), chart(_("Tokens used"), days, tokens, {})],
        "waiting": waiting.select_related("user").order_by("created_at")[:ROWS],
        "waiting_count": waiting.count(),
        "failed_runs": recent_failures(shown),
    }


def chart(title: Any, days: Sequence[date], values: dict[date, int], failures: dict[date, int]) -> Chart:
    scale = 100 / (max(values.values(), default=0) or 1)
    figures = [(day, values.get(day, 0), failures.get(day, 0)) for day in days]
    bars = [Bar(day, value, value * scale, failed, failed * scale) for day, value, failed in figures]
    return Chart(title, sum(values.values()), bars)


def jobs_panel() -> dict[str, Any]:
    # Short jobs leave no record but beat's own, which it saves every few minutes.
    ticks = dict(PeriodicTask.objects.values_list("task", "last_run_at"))
    return {
        "jobs": [(each, last_maintenance(each.name) if each.long else None, ticks.get(each.task)) for each in ROUTINES]
    }


def tiers_panel() -> dict[str, Any]:
    tiers = tier_sizes()
    return {
        "tiers": [(TIERS[tier.name], tier) for tier in tiers],
        "largest_tier": max(tier.bytes or 1 for tier in tiers),
    }
