"""What was said: conversations, their messages and summaries, and log entries that could not be stored."""

import uuid

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from memory import provenance
from memory.errors import InvalidInput, TooLarge
from memory.text import storable

LABEL_LENGTH = 200
# The speaker of a reminder that has been delivered.
REMINDER = "reminder"


class Conversation(models.Model):
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="conversations", verbose_name=_("user")
    )
    session = models.CharField(_("session"), max_length=LABEL_LENGTH)
    # Notes that matter in this conversation only.
    state = models.JSONField(_("working state"), default=dict, blank=True)
    # For each note that a run wrote, that run's id.
    state_authors = models.JSONField(default=dict, editable=False)
    # Replaced by every write, so a copy in Redis can tell that it is stale, even one that slept through the write.
    revision = models.UUIDField(default=uuid.uuid4, editable=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    active_at = models.DateTimeField(_("last message"), null=True, blank=True)
    # Empty while the summary is up to date.
    summary_due_at = models.DateTimeField(_("summary due"), null=True, blank=True)

    class Meta:
        verbose_name = _("conversation")
        verbose_name_plural = _("conversations")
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
    USER = "user", _("User")
    ASSISTANT = "assistant", _("Assistant")
    SYSTEM = "system", _("System")
    TOOL = "tool", _("Tool")


ROLES = frozenset(Role.values)


class MessageQuerySet(models.QuerySet["Message"]):
    def said(self) -> "MessageQuerySet":
        """The messages that may be recalled, summarised or given to a model."""
        return self.filter(is_trace=False, is_withheld=False)

    def shown(self) -> "MessageQuerySet":
        """The messages that the conversation's people see. They include withheld ones, so never use it for a prompt."""
        return self.filter(is_trace=False)

    def reminders(self) -> "MessageQuerySet":
        return self.filter(role=Role.ASSISTANT, name=REMINDER, run_id=None)

    def oldest_first(self) -> "MessageQuerySet":
        return self.order_by("created_at", "id")


class Message(models.Model):
    Role = Role

    conversation = models.ForeignKey(
        Conversation, models.CASCADE, related_name="messages", db_index=False, verbose_name=_("conversation")
    )
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="messages", db_index=False, verbose_name=_("user")
    )
    # Its identity in the stream, in SQL and in the archive: however often it arrives, it is kept once.
    event_id = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    # Its id in the system it came from.
    source_id = models.CharField(_("source id"), max_length=LABEL_LENGTH, blank=True)
    role = models.CharField(_("role"), max_length=16, choices=Role)
    name = models.CharField(_("speaker"), max_length=LABEL_LENGTH, blank=True)
    content = models.TextField(_("content"))
    # An agent's working step, which no person was shown.
    is_trace = models.BooleanField(_("agent trace"), default=False)
    # A model wrote it after seeing something that has since been forgotten.
    is_withheld = models.BooleanField(_("kept from models"), default=False)
    run_id = models.UUIDField(_("run"), null=True, blank=True)
    created_at = models.DateTimeField(_("said"), default=timezone.now)
    # When it entered this table.
    stored_at = models.DateTimeField(_("stored"), default=timezone.now, db_index=True)

    objects = MessageQuerySet.as_manager()

    class Meta:
        verbose_name = _("message")
        verbose_name_plural = _("messages")
        indexes = [
            models.Index(fields=["conversation", "created_at", "id"], name="message_by_conversation"),
            models.Index(fields=["user", "is_trace", "is_withheld", "id"], name="message_of_user"),
            models.Index(fields=["run_id"], condition=Q(run_id__isnull=False), name="message_by_run"),
        ]

    def __str__(self) -> str:
        return f"{self.speaker}: {Truncator(self.content).chars(60)}"

    @property
    def speaker(self) -> str:
        return self.name or self.role

    @property
    def is_reminder(self) -> bool:
        return (self.role, self.name, self.run_id) == (Role.ASSISTANT, REMINDER, None)

    @property
    def sources(self) -> tuple[str, ...]:
        return message_sources(self.event_id, role=self.role, run_id=self.run_id)


def message_sources(event_id: uuid.UUID, *, role: str, run_id: uuid.UUID | None) -> tuple[str, ...]:
    """What a run has seen once it is given a message. A question is the user's own, whichever run it started."""
    return provenance.with_author(provenance.message(event_id), None if role == Role.USER else run_id)


def clean_label(text: str, what: str) -> str:
    if len(text) > LABEL_LENGTH:
        raise TooLarge(f"The {what} has {len(text):,} characters, and the limit is {LABEL_LENGTH}.")
    return storable(text).strip()


def clean_role(role: str) -> str:
    if role not in ROLES:
        raise InvalidInput(f"The role {role[:40]!r} is unknown. Use one of: {', '.join(Role.values)}.")
    return role


def check_length(content: str) -> None:
    limit = settings.CREWKEEP_MAX_MESSAGE_CHARS
    if len(content) > limit:
        raise TooLarge(
            f"The message has {len(content):,} characters, and the limit is {limit:,}. "
            "Shorten it, or raise CREWKEEP_MAX_MESSAGE_CHARS."
        )


class ForgottenMessage(models.Model):
    """The id of a message that was forgotten. It keeps an import or a repeated call from storing the message again."""

    event_id = models.UUIDField(primary_key=True)
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="forgotten_messages")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return str(self.event_id)


class Contribution(models.Model):
    """Says that a run wrote something in a conversation. It outlives the message, as the words in a summary do."""

    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="contributions", db_index=False)
    run_id = models.UUIDField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["conversation", "run_id"], name="contribution_once")]

    def __str__(self) -> str:
        return f"run {self.run_id} in conversation {self.conversation_id}"


class Summary(models.Model):
    """A conversation in brief. It outlives the messages, and is replaced by a new row, never edited."""

    class Method(models.TextChoices):
        EXTRACTED = "extracted", _("Extracted")
        MODEL = "model", _("Model")

    conversation = models.OneToOneField(
        Conversation, models.CASCADE, related_name="summary", verbose_name=_("conversation")
    )
    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="summaries", verbose_name=_("user"))
    text = models.TextField(_("text"))
    method = models.CharField(_("method"), max_length=16, choices=Method, default=Method.EXTRACTED)
    # It covers the messages up to this id.
    last_message_id = models.BigIntegerField(default=0)
    # When the last message it covers was said.
    created_at = models.DateTimeField(_("last message"), default=timezone.now)

    class Meta:
        verbose_name = _("summary")
        verbose_name_plural = _("summaries")

    def __str__(self) -> str:
        return Truncator(self.text).chars(60)


class RejectedMessage(models.Model):
    """A log entry that could not be stored, set aside so that it neither blocks the stream nor vanishes."""

    # Its id in the stream.
    entry_id = models.CharField(_("stream entry"), max_length=64, unique=True)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="rejected_messages",
        verbose_name=_("user"),
    )
    payload = models.TextField(_("payload"))
    reason = models.TextField(_("reason"))
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    class Meta:
        verbose_name = _("rejected message")
        verbose_name_plural = _("rejected messages")

    def __str__(self) -> str:
        return f"{self.entry_id}: {Truncator(self.reason).chars(60)}"
