"""What the pages of background jobs share, and the page of learning jobs, which needs nothing more."""

from typing import Any, ClassVar

from django.contrib import admin
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.utils.translation import gettext_lazy as _

from memory import jobs
from memory.errors import Conflict
from pipelines.learning.models import Learning
from project.admin.base import RecordAdmin
from project.admin.fields import job_error, job_status
from project.admin.lists import UserFilter
from project.admin.operations import Operation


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
    def cancel(self, request: HttpRequest, job: jobs.Job) -> None:
        if not jobs.cancel(job):
            raise Conflict(_("%(job)s has already ended.") % {"job": job})

    @Operation(_("Retry"), offered=lambda job: job.status in {jobs.Status.FAILED, jobs.Status.CANCELLED})
    def retry(self, request: HttpRequest, job: jobs.Job) -> None:
        if not jobs.requeue(job):
            raise Conflict(_("%(job)s has not failed.") % {"job": job})


@admin.register(Learning)
class LearningAdmin(JobAdmin):
    list_display = ["created_at", "user", job_status, job_error]
    list_filter = ["status", UserFilter]
    prefetch = ("user",)
    fields: ClassVar[Any] = ["user", "run_id", "status", job_error, "outcomes", "created_at"]
