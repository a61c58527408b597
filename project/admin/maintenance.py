"""What the scheduled jobs did, and how healthy the installation has been."""

from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.html import format_html_join
from django.utils.translation import gettext_lazy as _

from project.admin.base import Page, RecordAdmin
from project.admin.fields import job_status
from project.admin.jobs import JobAdmin
from project.health.probes import PROBES
from project.models import Chore, HealthSample
from project.phrases import translated
from project.schedule.chores import start_chore
from project.schedule.routines import LONG_ROUTINES

TITLES = {routine.name: routine.title for routine in LONG_ROUTINES}
# What the jobs' reports count.
FIGURES = {
    "summarised": _("conversations summarised"),
    "remaining": _("left for the next run"),
    "archived": _("messages archived"),
    "removed": _("removed from the database"),
    "traces": _("agents' steps archived"),
    "journals": _("journals archived"),
    "expired": _("expired"),
    "drifted": _("differences repaired"),
    "banks": _("memories queued"),
    "health_samples": _("health samples"),
    "maintenance_runs": _("maintenance runs"),
    "recalls": _("recalls"),
    "jobs": _("jobs"),
    "sessions": _("logins"),
    "temporary_objects": _("temporary objects"),
    "stray_files": _("files with no owner"),
    "chroma_collections": _("Chroma collections"),
    "key": _("storage key"),
    "size": _("bytes"),
    "merged": _("facts merged"),
    "unused": _("unused facts retired"),
    "condensed": _("facts condensed"),
    "verified": _("objects verified"),
}


class JobFilter(admin.SimpleListFilter):
    title = _("job")
    parameter_name = "name"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return list(TITLES.items())

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        return queryset.filter(name=self.value()) if self.value() else queryset


class StartForm(forms.Form):
    name = forms.ChoiceField(label=_("Job"), choices=list(TITLES.items()))


@admin.register(Chore)
class ChoreAdmin(JobAdmin):
    list_display = ["job", job_status, "created_at", "finished_at", "result"]
    list_filter = ["status", JobFilter]
    fields = ["job", "status", "result", "created_at", "started_at", "finished_at"]
    # A retry would be a second unfinished chore of that name if beat has started one since.
    actions = ["cancel"]

    @admin.display(description=_("job"))
    def job(self, chore: Chore) -> Any:
        return TITLES.get(chore.name, chore.name)

    @admin.display(description=_("result"))
    def result(self, chore: Chore) -> str:
        figures = [f"{FIGURES[name]}: {value}" for name, value in chore.report.items() if value and name in FIGURES]
        errors = map(translated, [chore.error, *chore.report.get("errors", [])])
        is_idle = chore.status == Chore.Status.SUCCEEDED and not figures
        lines = [_("There was nothing to do.") if is_idle else ", ".join(figures), *errors]
        return format_html_join("", "<div>{}</div>", ([line] for line in lines if line))

    @Page(_("Run a job now"), "create")
    def start(self, request: HttpRequest) -> HttpResponse:
        def save(name: str) -> str:
            self.record(request, [start_chore(name).pk], "Started")
            return self.url("changelist")

        return self.form_page(request, _("Run a job now"), StartForm, save)


def titled(checks: list[dict[str, Any]]) -> list[dict[str, Any]]:
    titles = {probe.name: probe.title for probe in PROBES}
    return [check | {"title": titles.get(check["name"], check["name"])} for check in checks]


@admin.register(HealthSample)
class HealthSampleAdmin(RecordAdmin):
    list_display = ["created_at", "ok", "failing"]
    list_filter = ["ok"]
    fields = ["created_at"]
    detail_template = "admin/crewkeep/checks.html"

    @admin.display(description=_("failing"))
    def failing(self, sample: HealthSample) -> str:
        return ", ".join(str(check["title"]) for check in titled(sample.checks) if not check["ok"])

    def details(self, request: HttpRequest, sample: HealthSample) -> dict[str, Any]:
        return {"checks": titled(sample.checks)}
