from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _

from memory.jobs.job import Job
from memory.knowledge.models.documents import MAX_NAME_LENGTH, Document
from memory.users import OPERATOR, Reader


class Ingestion(Job):
    """One file on its way into the knowledge base."""

    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.SET_NULL, verbose_name=_("user"), null=True, blank=True, related_name="+"
    )
    # Without this, an upload whose user has been erased would pass for the operator's.
    by_operator = models.BooleanField(default=False, editable=False)
    is_demo = models.BooleanField(default=False, editable=False)
    filename = models.CharField(_("file"), max_length=MAX_NAME_LENGTH)
    # Blank once the original is deleted, because no version came of it.
    source_key = models.CharField(max_length=512, blank=True, editable=False)
    name = models.CharField(_("document"), max_length=MAX_NAME_LENGTH, blank=True)
    collection = models.CharField(_("collection"), max_length=MAX_NAME_LENGTH, blank=True)
    effective_on = models.DateField(_("effective"), null=True, blank=True)
    percent = models.PositiveSmallIntegerField(_("progress"), default=0)
    # One entry for each document in the file. Read it through `ingestion.outcomes`.
    results = models.JSONField(default=list, editable=False)
    # The documents in those entries. Whoever may not read one of them is not shown the upload.
    documents = models.ManyToManyField(Document, editable=False, related_name="+")

    class Meta:
        verbose_name = _("upload")
        verbose_name_plural = _("uploads")

    def __str__(self) -> str:
        return self.filename

    @property
    def uploader(self) -> Reader | None:
        """Whose rights the job has. None once that person has been erased."""
        return OPERATOR if self.by_operator else self.user


class Reindex(Job):
    """Brings the indexes into step with SQL."""

    # An update outlasts a restart of Chroma by itself. After a longer outage, the drift check queues a new one.
    waits = (15,) * 60
    wait_for_lock = 2

    class Depth(models.IntegerChoices):
        UPDATE = 1, _("Apply changes")
        EMBED = 2, _("Also embed what lacks a vector")
        FULL = 3, _("Also build new indexes")
        REREAD = 4, _("Also read old documents again")

    depth = models.PositiveSmallIntegerField(_("depth"), choices=Depth, default=Depth.UPDATE)
    embedded = models.PositiveIntegerField(_("pieces embedded"), default=0)
    reread = models.PositiveIntegerField(_("versions read again"), default=0, db_default=0)
    memories = models.PositiveIntegerField(_("memories embedded"), default=0)

    class Meta:
        verbose_name = _("index update")
        verbose_name_plural = _("index updates")

    def __str__(self) -> str:
        return self.log_name
