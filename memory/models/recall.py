"""What recall keeps: vectors, the jobs that make them, the state of each index, and the log of recalls."""

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from memory.jobs.job import Job, Queue
from memory.models.facts import Fact, Memory


class Embedding(models.Model):
    """The vector of one fact, message or summary."""

    memory = models.ForeignKey(Memory, models.CASCADE, related_name="embeddings", db_index=False)
    fact = models.OneToOneField(Fact, models.CASCADE, null=True, blank=True)
    message = models.OneToOneField("memory.Message", models.CASCADE, null=True, blank=True)
    summary = models.OneToOneField("memory.Summary", models.CASCADE, null=True, blank=True)
    embedder = models.CharField(max_length=300, db_index=True)
    vector = models.BinaryField()
    revision = models.BigIntegerField()

    class Meta:
        indexes = [models.Index(fields=["memory", "revision"], name="embedding_by_revision")]

    def __str__(self) -> str:
        return f"{self.embedder} vector {self.pk}"


class Indexing(Job):
    """Embeds whatever in a memory has no vector from the current embedder."""

    queue = Queue.BACKGROUND

    memory = models.ForeignKey(Memory, models.CASCADE, related_name="indexings")

    def __str__(self) -> str:
        return f"indexing of {self.memory}"


class RecallIndex(models.Model):
    """What all processes must know about a memory's index, beyond what the memory's own rows tell."""

    memory = models.OneToOneField(Memory, models.CASCADE, primary_key=True, related_name="recall_index")
    # Raised when the memory's archived messages change, and when something is forgotten.
    revision = models.BigIntegerField(default=0)
    # Names the copy of the index in storage, which only a large memory has.
    snapshot = models.UUIDField(null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"index of {self.memory}"


class RecallLog(models.Model):
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, verbose_name=_("user"), related_name="recalls", db_index=False
    )
    query = models.TextField(_("query"))
    options = models.JSONField(_("options"), default=dict, blank=True)
    # Each hit's id, kind and score parts; never its text.
    hits = models.JSONField(_("hits"), default=list, blank=True)
    run_id = models.UUIDField(_("run"), null=True, blank=True)
    created_at = models.DateTimeField(_("created"), default=timezone.now, db_index=True)

    class Meta:
        verbose_name = _("recall")
        verbose_name_plural = _("recalls")
        indexes = [
            models.Index(fields=["user", "-created_at"], name="recall_by_user"),
            models.Index(fields=["run_id"], condition=Q(run_id__isnull=False), name="recall_by_run"),
        ]

    def __str__(self) -> str:
        return Truncator(self.query).chars(60)
