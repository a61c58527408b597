"""The archive's objects, backups and the receipts of erasures."""

from typing import Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext_lazy as _

from archive.backups.keeping import list_backups
from archive.models import Erasure, Segment
from archive.restoring import restore
from project.admin.base import Page, RecordAdmin
from project.admin.fields import UserField, day_field
from project.admin.lists import UserFilter


class RestoreForm(forms.Form):
    first = day_field(_("From"))
    last = day_field(_("To"))
    user = UserField(required=False, help_text=_("Leave it empty for everybody."))


@admin.register(Segment)
class SegmentAdmin(RecordAdmin):
    list_display = ["day", "user", "kind", "count", "size", "state"]
    list_filter = [UserFilter, "kind", "state"]
    prefetch = ("user",)

    @Page(_("Restore messages"), "operate")
    def restore(self, request: HttpRequest) -> HttpResponse:
        def save(**span: Any) -> str:
            messages.success(request, _("%(restored)s messages were restored.") % vars(restore(**span)))
            return self.url("changelist")

        return self.form_page(request, _("Restore messages"), RestoreForm, save)

    @Page(_("Backups"))
    def backups(self, request: HttpRequest) -> HttpResponse:
        return self.render(request, "backups", _("Backups"), backups=list_backups())


@admin.register(Erasure)
class ErasureAdmin(RecordAdmin):
    list_display = ["id", "started_at", "finished_at"]
    ordering = ["-started_at"]
