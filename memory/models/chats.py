"""What was said: conversations, their messages and summaries, and log entries that could not be stored."""

import uuid

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.text import Truncator

LABEL_LENGTH = 200


class Conversation(models.Model):
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="conversations")
    session = models.CharField(max_length=LABEL_LENGTH)
    state = models.JSONField(default=dict, blank=True, help_text="Notes that matter in this conversation only.")
    # Replaced by every write, so a copy in Redis can tell that it is stale, even one that slept through the write.
    revision = models.UUIDField(default=uuid.uuid4, editable=False)
    created_at = models.DateTimeField(default=timezone.now)
    active_at = models.DateTimeField(null=True, blank=True, help_text="When its newest message was said.")
    summary_due_at = models.DateTimeField(null=True, blank=True, help_text="Empty while the summary is up to date.")

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "session"], name="conversation_once_per_user")]
        indexes = [
            models.Index(fields=["user", "-active_at"], name="conversation_by_activity"),
            models.Index(
                fields=["summary_due_at"], condition=Q(summary_due_at__isnull=False), name="conversation_to_summarise"
            ),
        ]

    def __str__(self) -> str:
        return self.session


class Role(models.TextChoices):
    USER = "user"
    ASSISTANT = "assistant"
    SYSTEM = "system"
    TOOL = "tool"


class MessageQuerySet(models.QuerySet["Message"]):
    def said(self) -> "MessageQuerySet":
        """The messages that the conversation's people saw, without the agents' traces."""
        return self.filter(is_trace=False)

    def oldest_first(self) -> "MessageQuerySet":
        return self.order_by("created_at", "id")


class Message(models.Model):
    Role = Role

    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="messages", db_index=False)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="messages", db_index=False)
    # Its identity in the stream, in SQL and in the archive: however often it arrives, it is kept once.
    event_id = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    source_id = models.CharField(max_length=LABEL_LENGTH, blank=True, help_text="Its id in the system it came from.")
    role = models.CharField(max_length=16, choices=Role)
    name = models.CharField(max_length=LABEL_LENGTH, blank=True, help_text="Who spoke.")
    content = models.TextField()
    is_trace = models.BooleanField(default=False, help_text="An agent's working step, which no person was shown.")
    run_id = models.UUIDField(null=True, blank=True)
    created_at = models.DateTimeField(default=timezone.now, help_text="When it was said.")
    stored_at = models.DateTimeField(default=timezone.now, db_index=True, help_text="When it entered this table.")

    objects = MessageQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["conversation", "created_at", "id"], name="message_by_conversation"),
            models.Index(fields=["user", "is_trace", "id"], name="message_by_user"),
            models.Index(fields=["run_id"], condition=Q(run_id__isnull=False), name="message_by_run"),
        ]

    def __str__(self) -> str:
        return f"{self.speaker}: {Truncator(self.content).chars(60)}"

    @property
    def speaker(self) -> str:
        return self.name or self.role


class Summary(models.Model):
    """A conversation in brief. It outlives the messages, and is replaced by a new row, never edited."""

    class Method(models.TextChoices):
        EXTRACTED = "extracted"
        MODEL = "model"

    conversation = models.OneToOneField(Conversation, models.CASCADE, related_name="summary")
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="summaries")
    text = models.TextField()
    method = models.CharField(max_length=16, choices=Method, default=Method.EXTRACTED)
    last_message_id = models.BigIntegerField(default=0, help_text="It covers the messages up to this id.")
    created_at = models.DateTimeField(default=timezone.now, help_text="When the last message it covers was said.")

    class Meta:
        verbose_name_plural = "summaries"

    def __str__(self) -> str:
        return Truncator(self.text).chars(60)


class RejectedMessage(models.Model):
    """A log entry that could not be stored, set aside so that it neither blocks the stream nor vanishes."""

    entry_id = models.CharField(max_length=64, unique=True, help_text="Its id in the stream.")
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True, related_name="rejected_messages"
    )
    payload = models.TextField()
    reason = models.TextField()
    created_at = models.DateTimeField(default=timezone.now)

    def __str__(self) -> str:
        return f"{self.entry_id}: {Truncator(self.reason).chars(60)}"
