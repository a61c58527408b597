"""Uploads and index updates, with their progress."""

from functools import partial
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth.models import User
from django.core.files.uploadedfile import UploadedFile
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext_lazy as _

from memory.errors import CrewkeepError
from memory.knowledge.access import visible_uploads
from memory.knowledge.indexing import reindex
from memory.knowledge.ingestion import outcomes, upload
from memory.knowledge.models import Collection, Ingestion, Reindex
from memory.knowledge.parsing import SUFFIXES
from project.admin.base import OperatorAdmin, Page, operator
from project.admin.fields import CollectionField, day_field, job_status
from project.admin.jobs import JobAdmin


class FilesInput(forms.FileInput):
    allow_multiple_selected = True


class FilesField(forms.Field):
    """Each file is judged by ingestion, so that one bad file does not stop the others."""

    widget = FilesInput({"accept": ",".join(sorted(SUFFIXES))})


class UploadForm(forms.Form):
    # Django takes fields off the class, so this one does not hide the form's own `files`.
    files: Any = FilesField(
        label=_("Files"), help_text=_("A file with a known name becomes that document's next version.")
    )
    name = forms.CharField(label=_("Document name"), required=False, help_text=_("Leave it empty to use the file's."))
    effective_on = day_field(_("Effective from"), required=False, help_text=_("Leave it empty for today."))

    def __init__(self, *args: Any, user: User, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["collection"] = CollectionField(
            user=user,
            required=False,
            to_field_name="name",
            help_text=_("Leave it empty to keep a known document where it is, and to put a new one in general."),
        )
        self.order_fields(["files", "collection"])

    def clean(self) -> dict[str, Any]:
        if self.cleaned_data.get("name") and len(self.cleaned_data.get("files", [])) > 1:
            self.add_error("name", _("A name can be given to only one file at a time."))
        return self.cleaned_data


def upload_page(site: OperatorAdmin, request: HttpRequest) -> HttpResponse:
    def save(files: list[UploadedFile], collection: Collection | None, **options: Any) -> str:
        options["collection"] = collection.name if collection else ""
        for file in files:
            try:
                upload(content=file, filename=str(file.name), user=operator(request), **options)
            except CrewkeepError as error:
                messages.error(request, f"{file.name}: {error}")
        return reverse("admin:knowledge_ingestion_changelist")

    return site.form_page(request, _("Upload"), partial(UploadForm, user=operator(request)), save)


@admin.register(Ingestion)
class IngestionAdmin(JobAdmin):
    list_display = ["filename", job_status, "progress", "result", "user", "created_at"]
    search_fields = ["filename"]
    prefetch = ("user",)
    fields = ["filename", "status", "result", "name", "collection", "effective_on", "user", "created_at"]
    actions = ["cancel"]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_view_permission(request) or operator(request).has_perm("knowledge.add_document")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Ingestion]:
        uploads = super().get_queryset(request).filter(pk__in=visible_uploads(user=operator(request)))
        # Whoever may upload can follow their own uploads.
        return uploads if super().has_view_permission(request) else uploads.filter(user=request.user)

    @admin.display(description=_("progress"))
    def progress(self, job: Ingestion) -> str:
        return format_html('<progress max="100" value="{0}">{0}%</progress>', job.percent)

    @admin.display(description=_("result"))
    def result(self, job: Ingestion) -> str:
        lines = []
        for outcome in outcomes(job):
            words = (
                _("%(document)s is unchanged.")
                if outcome.status == "unchanged"
                else _("%(document)s, version %(version)s: %(clauses)s clauses.")
            )
            lines += [outcome.error or words % vars(outcome), *outcome.warnings]
        return format_html_join("", "<div>{}</div>", ([line] for line in lines))


class ReindexForm(forms.Form):
    full = forms.BooleanField(
        label=_("Build every index anew"), required=False, help_text=_("Searches go on working meanwhile.")
    )


@admin.register(Reindex)
class ReindexAdmin(JobAdmin):
    list_display = ["created_at", job_status, "depth", "embedded", "memories", "reread", "error"]

    @Page(_("Reindex"), "create")
    def start(self, request: HttpRequest) -> HttpResponse:
        def save(full: bool) -> str:
            reindex(full=full)
            return self.url("changelist")

        return self.form_page(request, _("Reindex"), ReindexForm, save)
