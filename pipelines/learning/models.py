from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _

from memory.jobs.job import Job, Queue
from memory.models import Message


class Learning(Job):
    """Learns facts from one exchange, after the user has the answer. It goes when the question does."""

    queue = Queue.BACKGROUND

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="learnings", verbose_name=_("user"))
    run_id = models.UUIDField(_("run"), db_index=True)
    question = models.OneToOneField(Message, models.CASCADE, related_name="learning", verbose_name=_("question"))
    answer = models.ForeignKey(
        Message, models.SET_NULL, null=True, blank=True, related_name="+", verbose_name=_("answer")
    )
    # For each fact that the model proposed: its id, or why it was refused.
    outcomes = models.JSONField(_("outcomes"), default=list, blank=True)

    class Meta:
        verbose_name = _("learning job")
        verbose_name_plural = _("learning jobs")

    def __str__(self) -> str:
        return f"learning from run {self.run_id}"
