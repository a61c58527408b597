"""Uploads and index updates, with their progress."""

from functools import partial
from typing import Any, ClassVar

from django import forms
from django.conf import settings
from django.contrib import admin, messages
from django.contrib.auth.models import User
from django.core.files.uploadedfile import UploadedFile
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse
from django.template.loader import render_to_string
from django.urls import reverse
from django.utils.html import format_html
from django.utils.safestring import mark_safe
from django.utils.translation import gettext_lazy as _

from memory.jobs.job import Status
from memory.knowledge.access import visible_uploads
from memory.knowledge.indexing import reindex
from memory.knowledge.ingestion import MULTILINGUAL_ADVICE, outcomes, upload_among_others
from memory.knowledge.models import Collection, Ingestion, Reindex
from memory.knowledge.parsing import SUFFIXES
from project.admin.base import AdminPage, OperatorAdmin, operator
from project.admin.fields import CollectionField, job_error, job_status, policy_day_field
from project.admin.jobs import JobAdmin

DOCUMENTS_LISTED = 5


class FilesInput(forms.FileInput):
    allow_multiple_selected = True


class FilesField(forms.Field):
    """Each file is judged by ingestion, so that one bad file does not stop the others."""

    widget = FilesInput({"accept": ",".join(sorted(SUFFIXES))})


class UploadForm(forms.Form):
    # Django takes fields off the class, so this one does not hide the form's own `files`.
    files: Any = FilesField(label=_("Files"))
    name = forms.CharField(label=_("Document name"), required=False, help_text=_("Leave it empty to use the file's."))
    effective_on = policy_day_field(
        _("Effective from"),
        required=False,
        help_text=_("Leave it empty for today. The latest date is in force, and replaces a version that has none."),
    )

    def __init__(self, *args: Any, user: User, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["collection"] = CollectionField(
            user=user,
            required=False,
            to_field_name="name",
            help_text=_("Leave it empty to keep a known document where it is, and to put a new one in general."),
        )
        self.order_fields(["files", "collection"])
        limits = {"most": settings.DATA_UPLOAD_MAX_NUMBER_FILES, "size": settings.CREWKEEP_MAX_UPLOAD_MB}
        too_much = _("Choose up to %(most)s files at a time, of %(size)s MB in all.") % limits
        files = self.fields["files"]
        files.help_text = f"""{_("A file with a known name becomes that document's next version.")} {too_much}"""
        files.widget.attrs |= {
            "data-most-files": limits["most"],
            "data-most-bytes": settings.CREWKEEP_MAX_UPLOAD_MB * 2**20,
            "data-too-much": too_much,
        }

    def clean(self) -> dict[str, Any]:
        if self.cleaned_data.get("name") and len(self.cleaned_data.get("files", [])) > 1:
            self.add_error("name", _("A name can be given to only one file at a time."))
        return self.cleaned_data


def upload_page(site: OperatorAdmin, request: HttpRequest) -> HttpResponse:
    def save(files: list[UploadedFile], collection: Collection | None, **options: Any) -> str:
        options |= {"collection": collection.name if collection else "", "user": operator(request)}
        jobs = [upload_among_others(content=file, filename=str(file.name), **options) for file in files]
        refused = sum(job.status == Status.FAILED for job in jobs)
        if refused:
            words = _("Files refused: %(refused)s of %(all)s. Their rows say why.")
            messages.error(request, words % {"refused": refused, "all": len(jobs)})
        return reverse("admin:knowledge_ingestion_changelist")

    return site.form_page(request, _("Upload"), partial(UploadForm, user=operator(request)), save)


@admin.register(Ingestion)
class IngestionAdmin(JobAdmin):
    list_display = ["filename", "standing", "brief_result", "user", "created_at"]
    search_fields = ["filename"]
    prefetch = ("user", "documents")
    fields = ["filename", "standing", "result", "name", "collection", "effective_on", "user", "created_at"]
    actions = ["cancel"]

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return super().has_view_permission(request) or operator(request).has_perm("knowledge.add_document")

    def get_queryset(self, request: HttpRequest) -> QuerySet[Ingestion]:
        uploads = super().get_queryset(request).filter(pk__in=visible_uploads(user=operator(request)))
        # Whoever may upload can follow their own uploads.
        return uploads if super().has_view_permission(request) else uploads.filter(user=request.user)

    @admin.display(description=_("status"))
    def standing(self, job: Ingestion) -> str:
        bar = format_html('<progress max="100" value="{0}">{0}%</progress>', job.percent) if job.is_active else ""
        return format_html("{}{}", job_status(job), bar)

    @admin.display(description=_("result"))
    def brief_result(self, job: Ingestion) -> str:
        return describe(job, most=DOCUMENTS_LISTED)

    @admin.display(description=_("result"))
    def result(self, job: Ingestion) -> str:
        return describe(job, most=None)


def describe(job: Ingestion, *, most: int | None) -> str:
    ids = {document.name: document.pk for document in job.documents.all()}
    results = outcomes(job)
    rows = [
        {
            "outcome": outcome,
            "document_id": ids.get(outcome.document),
            "warnings": [warning for warning in outcome.warnings if warning != MULTILINGUAL_ADVICE],
        }
        for outcome in results[:most]
    ]
    advice = MULTILINGUAL_ADVICE if any(MULTILINGUAL_ADVICE in outcome.warnings for outcome in results) else ""
    context = {"rows": rows, "more": len(results) - len(rows), "advice": advice}
    # As one line, since a read-only field would turn each line break into <br>.
    return mark_safe(render_to_string("admin/crewkeep/upload_result.html", context).replace("\n", " "))


class ReindexForm(forms.Form):
    full = forms.BooleanField(
        label=_("Build every index anew"), required=False, help_text=_("Searches go on working meanwhile.")
    )


@admin.register(Reindex)
class ReindexAdmin(JobAdmin):
    list_display = ["created_at", job_status, "depth", "embedded", "memories", "reread", job_error]
    fields: ClassVar[Any] = [*list_display, "finished_at"]

    @AdminPage(_("Reindex"), "create")
    def start(self, request: HttpRequest) -> HttpResponse:
        def save(full: bool) -> str:
            reindex(full=full)
            return self.url("changelist")

        return self.form_page(request, _("Reindex"), ReindexForm, save)
