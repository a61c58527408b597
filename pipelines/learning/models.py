from django.conf import settings
from django.db import models

from memory.jobs import Job, Queue
from memory.models import Message


class Learning(Job):
    """Learns facts from one exchange, after the user has the answer. It goes when the question does."""

    queue = Queue.BACKGROUND
    performer = "pipelines.learning.extraction.perform"

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="learnings")
    run_id = models.UUIDField(db_index=True)
    question = models.OneToOneField(Message, models.CASCADE, related_name="learning")
    answer = models.ForeignKey(Message, models.SET_NULL, null=True, blank=True, related_name="+")
    outcomes = models.JSONField(
        default=list, blank=True, help_text="For each fact that the model proposed: its id, or why it was refused."
    )

    def __str__(self) -> str:
        return f"learning from run {self.run_id}"
