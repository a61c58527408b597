"""Crews, and what their runs leave behind: files and reminders."""

import io
from typing import Any

from django.contrib import admin, messages
from django.http import FileResponse, HttpRequest
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from pipelines.artifacts.models import Artifact
from pipelines.artifacts.store import read_artifact
from pipelines.models import Crew
from pipelines.reminders.models import Reminder
from pipelines.reminders.schedule import cancel_reminder
from pipelines.runs.crews import check_removal, remove_crew, schedules_of
from project.admin.base import AdminPage, RecordAdmin
from project.admin.fields import UserFilter, excerpt
from project.admin.forgetting import ForgetForm, forget_rows
from project.admin.operations import Operation, passes
from project.web.guards.headers import download


@admin.register(Crew)
class CrewAdmin(RecordAdmin):
    """There is no form to add one: a crew is code, so only the command line registers it."""

    list_display = fields = ("name", "source", "required_inputs", "approvers", "created_at")
    actions = ["remove"]

    @Operation(
        _("Remove"),
        "destroy",
        warning=_("These crews can no longer be run. Their finished runs stay."),
        caution=lambda crew: switched_off([entry.name for entry in schedules_of(crew.name)]),
        offered=lambda crew: passes(check_removal, crew.name),
    )
    def remove(self, request: HttpRequest, crew: Crew) -> None:
        schedules = remove_crew(name=crew.name)
        if schedules:
            messages.warning(request, switched_off(schedules))


def switched_off(schedules: list[str]) -> str:
    return (
        _("Removing it switches off these schedules: %(names)s.") % {"names": ", ".join(schedules)} if schedules else ""
    )


@admin.register(Artifact)
class ArtifactAdmin(RecordAdmin):
    list_display = ["name", "user", "kind", "size", "created_at", "file"]
    list_filter = [UserFilter, "kind"]
    search_fields = ["name"]
    prefetch = ("user",)
    fields = ["name", "file", "user", "run", "key", "content_type", "size", "sha256", "created_at"]
    actions = ["remove"]

    @admin.display(description=_("file"))
    def file(self, artifact: Artifact) -> str:
        return format_html('<a href="{}">{}</a>', self.url("download", artifact.pk), _("Download"))

    @AdminPage(_("Download"), of_row=True)
    def download(self, request: HttpRequest, artifact: Artifact) -> FileResponse:
        return download(io.BytesIO(read_artifact(artifact)), artifact.filename)

    @Operation(_("Delete"), "destroy", form=ForgetForm, together=True)
    def remove(self, request: HttpRequest, artifacts: list[Artifact], **options: Any) -> None:
        forget_rows(artifacts, **options)


@admin.register(Reminder)
class ReminderAdmin(RecordAdmin):
    list_display = [excerpt("text", _("text")), "user", "due_at", "delivered_at", "email_error"]
    list_filter = [UserFilter, ("delivered_at", admin.EmptyFieldListFilter)]
    prefetch = ("user",)
    actions = ["cancel"]

    @Operation(_("Cancel"), "destroy", _("These reminders are deleted."), offered=lambda row: not row.delivered_at)
    def cancel(self, request: HttpRequest, reminder: Reminder) -> None:
        cancel_reminder(user=reminder.user, reminder_id=reminder.pk)
