import uuid

from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from memory.models import Conversation
from pipelines.models import Run


class Reminder(models.Model):
    user = models.ForeignKey(User, models.CASCADE, related_name="reminders", verbose_name=_("user"))
    run = models.ForeignKey(
        Run, models.SET_NULL, null=True, blank=True, related_name="reminders", verbose_name=_("run")
    )
    conversation = models.ForeignKey(
        Conversation, models.SET_NULL, null=True, blank=True, related_name="reminders", verbose_name=_("conversation")
    )
    text = models.TextField(_("text"))
    # The id that its message has, or will have, in the conversation.
    event_id = models.UUIDField(default=uuid.uuid4, db_index=True, editable=False)
    # A model wrote it after seeing something that has since been forgotten.
    is_withheld = models.BooleanField(_("kept from models"), default=False)
    due_at = models.DateTimeField(_("due"))
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    delivered_at = models.DateTimeField(_("delivered"), null=True, blank=True)
    seen_at = models.DateTimeField(_("seen"), null=True, blank=True)

    # When to try the e-mail next. It is empty before delivery, and once the e-mail is sent or given up.
    email_due_at = models.DateTimeField(null=True, editable=False)
    email_attempts = models.PositiveSmallIntegerField(_("e-mail attempts"), default=0)
    email_error = models.TextField(_("e-mail error"), blank=True)
    emailed_at = models.DateTimeField(_("e-mailed"), null=True, blank=True)

    class Meta:
        verbose_name = _("reminder")
        verbose_name_plural = _("reminders")
        indexes = [
            models.Index(fields=["due_at"], condition=Q(delivered_at=None), name="reminders_to_deliver"),
            models.Index(fields=["email_due_at"], condition=Q(email_due_at__isnull=False), name="reminders_to_email"),
            models.Index(fields=["user"], condition=Q(seen_at=None), name="reminders_unseen"),
        ]

    def __str__(self) -> str:
        return Truncator(self.text).chars(60)


class TimeZone(models.Model):
    """Where a person's browser last was. It says what they mean by "tomorrow at nine"."""

    user = models.OneToOneField(User, models.CASCADE, primary_key=True, related_name="time_zone")
    name = models.CharField(max_length=64)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.name
