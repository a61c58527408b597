"""Conversations as transcripts, whichever tier their messages are in."""

from typing import Any

from django.contrib import admin
from django.core.paginator import Paginator
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

from archive.cold.history import transcript
from memory.models import Conversation, Message, RejectedMessage, Summary
from project.admin.base import RecordAdmin, operator
from project.admin.fields import UserFilter, excerpt
from project.admin.forgetting import ForgetForm, forget_rows
from project.admin.operations import Operation
from project.admin.restricted import readable, readable_messages
from project.web.transcripts import in_turns

MESSAGES_A_PAGE = 200


@admin.register(Conversation)
class ConversationAdmin(RecordAdmin):
    list_display = ["session", "user", "created_at", "active_at"]
    list_filter = [UserFilter]
    search_fields = ["session"]
    prefetch = ("user",)
    fields = ["user", "created_at", "active_at"]
    detail_template = "admin/crewkeep/conversation.html"
    actions = ["forget"]

    def details(self, request: HttpRequest, conversation: Conversation) -> dict[str, Any]:
        said = transcript(conversation=conversation, traces="traces" in request.GET)
        shown = readable_messages(said, operator(request))
        summaries = (
            Summary.objects.filter(conversation=conversation) if len(shown) == len(said) else Summary.objects.none()
        )
        return {
            "summary": readable(summaries, operator(request)).first(),
            "unshown": len(said) - len(shown),
            "page": Paginator(in_turns(shown), MESSAGES_A_PAGE).get_page(request.GET.get("page")),
        }

    @Operation(_("Forget"), "destroy", form=ForgetForm, together=True)
    def forget(self, request: HttpRequest, conversations: list[Conversation], **options: Any) -> None:
        forget_rows(conversations, **options)


@admin.register(Message)
class MessageAdmin(RecordAdmin):
    list_display = [excerpt("content", _("content")), "user", "conversation", "role", "created_at"]
    list_filter = [UserFilter, "role", "is_trace"]
    search_fields = ["content"]
    # No other column has an index of its own, so sorting by one would read the whole table.
    sortable_by = ()
    prefetch = ("user", "conversation")
    fields = [
        "user",
        "conversation",
        "role",
        "name",
        "content",
        "is_withheld",
        "source_id",
        "run_id",
        "created_at",
        "stored_at",
    ]
    actions = ["forget"]

    @Operation(_("Forget"), "destroy", form=ForgetForm, together=True)
    def forget(self, request: HttpRequest, rows: list[Message], **options: Any) -> None:
        forget_rows(rows, **options)


@admin.register(RejectedMessage)
class RejectedMessageAdmin(RecordAdmin):
    list_display = ["created_at", "user", excerpt("reason", _("reason"))]
    prefetch = ("user",)
    actions = ["remove"]

    @Operation(_("Delete"), "destroy", _("These entries are deleted for good."))
    def remove(self, request: HttpRequest, entry: RejectedMessage) -> None:
        RejectedMessage.objects.filter(pk=entry.pk).delete()
