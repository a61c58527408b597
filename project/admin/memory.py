"""The rest of memory: core blocks, distillation and the recall log."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.auth.models import User
from django.db.models import Count, Exists, OuterRef, Q, QuerySet
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _

from memory.blocks import PROFILE, block_history, replace_block
from memory.facts.distillation import undo
from memory.models import Block, Distillation, Fact, RecallLog, Retirement
from pipelines.learning.distillation import distill
from project.admin.base import AdminPage, RecordAdmin, operator
from project.admin.fields import UserField, UserFilter, excerpt, text_area
from project.admin.operations import Operation, RowsForm
from project.admin.restricted import readable, readable_ids
from project.phrases import translated
from project.schedule.maintenance import start_maintenance

ROWS_SHOWN = 200


class NewBlockForm(forms.Form):
    user = UserField()
    label = forms.CharField(label=_("Label"), initial=PROFILE)
    text = text_area(_("Text"), rows=8)


class EditBlockForm(RowsForm):
    text = text_area(_("Text"), rows=8, required=False, help_text=_("An empty block is left out of prompts."))

    def prepare(self) -> None:
        self.initial = {"text": self.rows[0].text}


@admin.register(Block)
class BlockAdmin(RecordAdmin):
    list_display = ["label", "user", excerpt("text", _("text")), "version", "author", "created_at"]
    list_filter = [UserFilter]
    search_fields = ["text", "label"]
    prefetch = ("user",)
    fields = ["user", "label", "text"]
    detail_template = "admin/crewkeep/block.html"
    actions = ["edit"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Block]:
        newer = Block.objects.filter(user=OuterRef("user"), label=OuterRef("label"), version__gt=OuterRef("version"))
        blocks = super().get_queryset(request)
        # An edit of a version that was replaced meanwhile must reach its form, which keeps the text and says why.
        return blocks if "confirmed" in request.POST else blocks.filter(~Exists(newer))

    def details(self, request: HttpRequest, block: Block) -> dict[str, Any]:
        return {"versions": block_history(user=block.user, label=block.label)[::-1]}

    @AdminPage(_("Add a block"), "create")
    def add_block(self, request: HttpRequest) -> HttpResponse:
        def save(**fields: Any) -> str:
            # Version 0 refuses to overwrite a block, which takes the permission to change one.
            return self.url_of(replace_block(**fields, author=operator(request).username, version=0))

        return self.form_page(request, _("Add a block"), NewBlockForm, save)

    @Operation(_("Edit"), form=EditBlockForm, single=True)
    def edit(self, request: HttpRequest, block: Block, text: str) -> Block:
        author = operator(request).username
        return replace_block(user=block.user, label=block.label, text=text, author=author, version=block.version)


class DistillForm(forms.Form):
    user = UserField(required=False, help_text=_("Leave it empty for everybody."))


@admin.register(Distillation)
class DistillationAdmin(RecordAdmin):
    list_display = ["__str__", "created_at", "retired", "undone_at"]
    fields = ["created_at", "undone_at"]
    detail_template = "admin/crewkeep/distillation.html"
    actions = ["undo"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Distillation]:
        return super().get_queryset(request).annotate(retired_count=Count("retirements"))

    @admin.display(description=_("facts retired"))
    def retired(self, distillation: Any) -> int:
        return distillation.retired_count

    def details(self, request: HttpRequest, distillation: Distillation) -> dict[str, Any]:
        facts = readable(Fact.objects.all(), operator(request))
        rows = distillation.retirements.filter(Q(into=None) | Q(into__in=facts), fact__in=facts)
        rows = rows.select_related("fact__memory__user", "into")[:ROWS_SHOWN]
        return {
            "changes": [
                (row.fact.memory, row.get_reason_display(), [row.fact.text], row.into and row.into.text) for row in rows
            ]
        }

    @AdminPage(_("Preview and distill"), "create")
    def preview(self, request: HttpRequest) -> HttpResponse:
        def respond(user: User | None) -> HttpResponse | str:
            if "confirmed" in request.POST:
                return self.start(request, user)
            report = distill(user=user, dry_run=True)
            for error in report.errors:
                messages.warning(request, translated(error))
            facts = readable_ids(Fact, (id for change in report.changes for id in change.ids), operator(request))
            shown = [change for change in report.changes if facts.issuperset(map(str, change.ids))]
            changes = [(each.owner, Retirement(each.action).label, each.texts, each.into) for each in shown]
            return self.render(
                request, "distill_preview", _("Preview"), changes=changes[:ROWS_SHOWN], total=len(changes), person=user
            )

        return self.form_page(request, _("Preview"), DistillForm, respond)

    def start(self, request: HttpRequest, user: User | None) -> str:
        if user:
            report = distill(user=user)
            messages.success(request, _("Changes made: %(count)s.") % {"count": len(report.changes)})
            for error in report.errors:
                messages.warning(request, translated(error))
        else:
            start_maintenance("distill")
            messages.success(
                request,
                _("The job was queued. Its changes will be listed here, and any failure under Maintenance runs."),
            )
        return self.url("changelist")

    @Operation(_("Undo"), warning=_("The facts that it retired come back."), offered=lambda row: not row.undone_at)
    def undo(self, request: HttpRequest, distillation: Distillation) -> None:
        skipped = undo(distillation_id=distillation.pk).skipped
        if skipped:
            messages.warning(request, _("%(count)s facts have changed since, and stay retired.") % {"count": skipped})


@admin.register(RecallLog)
class RecallLogAdmin(RecordAdmin):
    list_display = [excerpt("query", _("query")), "user", "found", "run_id", "created_at"]
    list_filter = [UserFilter]
    search_fields = ["query"]
    prefetch = ("user",)
    fields = ["user", "query", "options", "run_id", "created_at"]
    detail_template = "admin/crewkeep/recall_log.html"

    @admin.display(description=_("hits"))
    def found(self, log: RecallLog) -> int:
        return len(log.hits)
