"""The archive's objects, backups and the receipts of erasures."""

from datetime import UTC, datetime, time
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.db.models import OuterRef, QuerySet, Subquery
from django.http import HttpRequest, HttpResponse
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from archive.backups.store import list_backups
from archive.cold.messages import restore
from archive.models import Erasure, Part, Segment
from memory.errors import NotFound
from project.admin.base import AdminPage, RecordAdmin
from project.admin.fields import UserField, UserFilter, day_field


class RestoreForm(forms.Form):
    first = day_field(_("From"))
    last = day_field(_("To"))
    user = UserField(required=False, help_text=_("Leave it empty for everybody."))


@admin.register(Segment)
class SegmentAdmin(RecordAdmin):
    list_display = ["days", "user", "kind", "count", "size", "state"]
    fields = ["days", "user", "kind", "count", "size", "state", "key", "created_at"]
    list_filter = [UserFilter, "kind", "state"]
    prefetch = ("user",)

    def get_queryset(self, request: HttpRequest) -> QuerySet[Segment]:
        parts = Part.objects.filter(segment=OuterRef("pk"))
        first, last = parts.order_by("first_at").values("first_at"), parts.order_by("-last_at").values("last_at")
        return super().get_queryset(request).annotate(first_at=Subquery(first[:1]), last_at=Subquery(last[:1]))

    @admin.display(description=_("local days"), ordering="day")
    def days(self, segment: Any) -> str:
        """An object holds one day of UTC. These are the local days of what is in it, which a restore takes."""
        start = datetime.combine(segment.day, time.min, UTC)
        span = (segment.first_at or start, segment.last_at or datetime.combine(segment.day, time.max, UTC))
        return " \N{EN DASH} ".join(dict.fromkeys(timezone.localdate(moment).isoformat() for moment in span))

    @AdminPage(_("Restore messages"), "operate")
    def restore(self, request: HttpRequest) -> HttpResponse:
        def save(**span: Any) -> str:
            words = _("Messages restored: %(restored)s. Already in the database: %(unchanged)s.")
            restored = restore(**span)
            if not (restored.restored or restored.unchanged):
                raise NotFound(_("The archive has no message from those days."))
            messages.success(request, words % vars(restored))
            return self.url("changelist")

        return self.form_page(request, _("Restore messages"), RestoreForm, save)

    @AdminPage(_("Backups"))
    def backups(self, request: HttpRequest) -> HttpResponse:
        return self.render(request, "backups", _("Backups"), backups=list_backups())


@admin.register(Erasure)
class ErasureAdmin(RecordAdmin):
    list_display = ["id", "started_at", "finished_at"]
    ordering = ["-started_at"]
