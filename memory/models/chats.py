import uuid

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class Conversation(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="conversations", verbose_name=_("user"))
    session = models.CharField(_("session"), max_length=200)
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    class Meta:
        verbose_name = _("conversation")
        verbose_name_plural = _("conversations")
        constraints = [models.UniqueConstraint(fields=["user", "session"], name="one_conversation_per_session")]

    def __str__(self) -> str:
        return self.session


class Message(models.Model):
    class Role(models.TextChoices):
        USER = "user", _("User")
        ASSISTANT = "assistant", _("Assistant")
        SYSTEM = "system", _("System")
        TOOL = "tool", _("Tool")

    # Unique wherever the message is, in the stream, in SQL or in the archive, so that no path can double it.
    event_id = models.UUIDField(default=uuid.uuid4, unique=True, editable=False)
    user = models.ForeignKey(User, models.CASCADE, related_name="messages", verbose_name=_("user"))
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="messages")
    source_id = models.CharField(_("source id"), max_length=200, blank=True)
    role = models.CharField(_("role"), max_length=16, choices=Role)
    name = models.CharField(_("name"), max_length=200, blank=True)
    content = models.TextField(_("content"))
    run_id = models.UUIDField(null=True, blank=True)
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    stored_at = models.DateTimeField(_("stored"), default=timezone.now, db_index=True)
    # The archive object that holds a verified copy, once there is one.
    archive_id = models.BigIntegerField(null=True, editable=False)

    class Meta:
        verbose_name = _("message")
        verbose_name_plural = _("messages")

    def __str__(self) -> str:
        return f"{self.role} message {self.pk}"


class Summary(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="summaries", verbose_name=_("user"))
    conversation = models.OneToOneField(Conversation, models.CASCADE, related_name="summary")
    text = models.TextField(_("text"))
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    class Meta:
        verbose_name = _("summary")
        verbose_name_plural = _("summaries")

    def __str__(self) -> str:
        return f"summary {self.pk}"


class RejectedMessage(models.Model):
    """A logged message that could not be stored, set aside with the reason."""

    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="+", verbose_name=_("user"))
    payload = models.TextField(_("payload"))
    reason = models.TextField(_("reason"))
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    class Meta:
        verbose_name = _("rejected message")
        verbose_name_plural = _("rejected messages")

    def __str__(self) -> str:
        return f"rejected message {self.pk}"
