"""The pages of background work: what all jobs share, learning jobs, maintenance runs and health samples."""

from typing import Any, ClassVar

from django import forms
from django.contrib import admin
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.html import format_html_join
from django.utils.translation import gettext_lazy as _

from memory.errors import Conflict
from memory.jobs.job import Job, Status, cancel, requeue
from pipelines.learning.models import Learning
from project.admin.base import AdminPage, RecordAdmin
from project.admin.fields import UserFilter, job_error, job_status
from project.admin.operations import Operation
from project.health.probes import PROBES
from project.models import HealthSample, MaintenanceRun
from project.phrases import translated
from project.schedule.maintenance import start_maintenance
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
    "memories_queued": _("memories queued"),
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


class JobAdmin(RecordAdmin):
    list_filter = ["status"]
    actions = ["cancel", "retry"]

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response = super().changelist_view(request, extra_context)
        if isinstance(response, TemplateResponse) and response.context_data and "cl" in response.context_data:
            # The page's script follows these rows, until a list of them names no address.
            active = ",".join(str(job.pk) for job in response.context_data["cl"].result_list if job.is_active)
            response.context_data["progress_url"] = active and f"{self.url('changelist')}?id__in={active}"
        return response

    @Operation(_("Cancel"), warning=_("These jobs stop at their next step."), offered=lambda job: not job.is_finished)
    def cancel(self, request: HttpRequest, job: Job) -> None:
        if not cancel(job):
            raise Conflict(_("%(job)s has already ended.") % {"job": job})

    @Operation(_("Retry"), offered=lambda job: job.status in {Status.FAILED, Status.CANCELLED})
    def retry(self, request: HttpRequest, job: Job) -> None:
        if not requeue(job):
            raise Conflict(_("%(job)s has not failed.") % {"job": job})


@admin.register(Learning)
class LearningAdmin(JobAdmin):
    list_display = ["created_at", "user", job_status, job_error]
    list_filter = ["status", UserFilter]
    prefetch = ("user",)
    fields: ClassVar[Any] = ["user", "run_id", "status", job_error, "outcomes", "created_at"]


class RoutineFilter(admin.SimpleListFilter):
    title = _("job")
    parameter_name = "name"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, Any]]:
        return list(TITLES.items())

    def queryset(self, request: HttpRequest, queryset: QuerySet) -> QuerySet:
        return queryset.filter(name=self.value()) if self.value() else queryset


class StartForm(forms.Form):
    name = forms.ChoiceField(label=_("Job"), choices=list(TITLES.items()))


@admin.register(MaintenanceRun)
class MaintenanceRunAdmin(JobAdmin):
    list_display = ["job", job_status, "created_at", "finished_at", "result"]
    list_filter = ["status", RoutineFilter]
    fields = ["job", "status", "result", "created_at", "started_at", "finished_at"]
    # No retry: beat may have started the job again since, and only one run of it can be unfinished.
    actions = ["cancel"]

    @admin.display(description=_("job"))
    def job(self, run: MaintenanceRun) -> Any:
        return TITLES.get(run.name, run.name)

    @admin.display(description=_("result"))
    def result(self, run: MaintenanceRun) -> str:
        figures = [f"{FIGURES[name]}: {value}" for name, value in run.report.items() if value and name in FIGURES]
        errors = map(translated, [run.error, *run.report.get("errors", [])])
        is_idle = run.status == MaintenanceRun.Status.SUCCEEDED and not figures
        lines = [_("There was nothing to do.") if is_idle else ", ".join(figures), *errors]
        return format_html_join("", "<div>{}</div>", ([line] for line in lines if line))

    @AdminPage(_("Run a job now"), "create")
    def start(self, request: HttpRequest) -> HttpResponse:
        def save(name: str) -> str:
            self.record(request, [start_maintenance(name).pk], "Started")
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
