"""What the scheduled jobs did, and how healthy the installation has been."""

from typing import Any

from django import forms
from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _

from project.admin.base import Page, RecordAdmin
from project.admin.fields import job_status
from project.admin.jobs import JobAdmin
from project.models import Chore, HealthSample
from project.schedule.chores import start_chore
from project.schedule.routines import LONG_ROUTINES

TITLES = {routine.name: routine.title for routine in LONG_ROUTINES}


class StartForm(forms.Form):
    name = forms.ChoiceField(label=_("Job"), choices=list(TITLES.items()))


@admin.register(Chore)
class ChoreAdmin(JobAdmin):
    list_display = ["job", job_status, "created_at", "finished_at", "result"]
    list_filter = ["status", "name"]
    fields = ["job", "status", "result", "created_at", "started_at", "finished_at"]
    # A retry would be a second unfinished chore of that name if beat has started one since.
    actions = ["cancel"]

    @admin.display(description=_("job"))
    def job(self, chore: Chore) -> Any:
        return TITLES.get(chore.name, chore.name)

    @admin.display(description=_("result"))
    def result(self, chore: Chore) -> str:
        return chore.error or ", ".join(f"{name}: {value}" for name, value in chore.report.items() if value)

    @Page(_("Run a job now"), "create")
    def start(self, request: HttpRequest) -> HttpResponse:
        def save(name: str) -> str:
            self.record(request, [start_chore(name).pk], "Started")
            return self.url("changelist")

        return self.form_page(request, _("Run a job now"), StartForm, save)


@admin.register(HealthSample)
class HealthSampleAdmin(RecordAdmin):
    list_display = ["created_at", "ok", "failing"]
    list_filter = ["ok"]
    fields = ["created_at"]
    detail_template = "admin/crewkeep/checks.html"

    @admin.display(description=_("failing"))
    def failing(self, sample: HealthSample) -> str:
        return ", ".join(check["name"] for check in sample.checks if not check["ok"])

    def details(self, request: HttpRequest, sample: HealthSample) -> dict[str, Any]:
        return {"checks": sample.checks}
