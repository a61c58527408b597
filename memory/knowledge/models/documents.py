"""The record of policy documents. Change it through `ingestion`, `versions` and `access`, which tell the index.

Each version has its own span, from `effective_on` until `retired_on`, and a document has no dates but those. Loading a
file adds a span and moves the end of no other, so it can neither bring a retired text back nor cancel a retirement.
"""

import uuid
from collections.abc import Iterable
from datetime import date
from typing import Self

from django.contrib.auth.models import Group
from django.db import models
from django.db.models import Exists, F, Min, OuterRef, Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

MAX_NAME_LENGTH = 255


class Collection(models.Model):
    """Documents that share their readers: everybody, or the members of some groups."""

    DEFAULT = "general"

    name = models.CharField(_("name"), max_length=MAX_NAME_LENGTH, unique=True)
    groups = models.ManyToManyField(Group, verbose_name=_("groups"), blank=True, related_name="collections")
    # Without this flag, deleting a collection's last group would open it to everybody.
    is_restricted = models.BooleanField(_("restricted"), default=False)

    class Meta:
        ordering = ["name"]
        verbose_name = _("collection")
        verbose_name_plural = _("collections")

    def __str__(self) -> str:
        return self.name


class RestrictedName(models.Model):
    """A name that a restricted collection has or had. People go on using it after a rename or a deletion."""

    name = models.CharField(max_length=MAX_NAME_LENGTH, unique=True)

    def __str__(self) -> str:
        return self.name


class Document(models.Model):
    name = models.CharField(_("name"), max_length=MAX_NAME_LENGTH, unique=True)
    collection = models.ForeignKey(Collection, models.PROTECT, verbose_name=_("collection"), related_name="documents")
    # One of the demo's made-up handbooks.
    is_demo = models.BooleanField(default=False, editable=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    class Meta:
        ordering = ["name"]
        verbose_name = _("document")
        verbose_name_plural = _("documents")

    def __str__(self) -> str:
        return self.name

    @property
    def retired_on(self) -> date | None:
        """The day of the retirement that holds today, or else of the next one. A later version may end either."""
        today = timezone.localdate()
        versions = [version for version in self.versions.all() if not version.rolled_back_at]
        days = {version.retired_on for version in versions if version.retired_on}
        past = {day for day in days if day <= today}
        if past and not in_force(versions, today):
            return max(past)
        return min(days - past, default=None)


class VersionQuerySet(models.QuerySet["Version"]):
    def standing(self) -> Self:
        return self.filter(rolled_back_at=None)

    def in_force(self, day: date | None = None) -> Self:
        """For each document, the last version to have taken effect by that day, or by today."""
        day = day or timezone.localdate()
        takes_effect = Q(rolled_back_at=None) & (Q(retired_on=None) | Q(retired_on__gt=F("effective_on")))
        effective = takes_effect & Q(effective_on__lte=day)
        later = Q(effective_on__gt=OuterRef("effective_on")) | Q(
            effective_on=OuterRef("effective_on"), number__gt=OuterRef("number")
        )
        replaced = Exists(Version.objects.filter(effective, later, document=OuterRef("document")))
        return self.filter(effective, ~replaced).exclude(retired_on__lte=day)

    def next_retirement(self, *, after: date) -> date | None:
        return self.filter(retired_on__gt=after).aggregate(day=Min("retired_on"))["day"]


class Version(models.Model):
    """One text of a document. The words of its clauses never change and are kept, because old answers cite them."""

    document = models.ForeignKey(Document, models.CASCADE, verbose_name=_("document"), related_name="versions")
    number = models.PositiveIntegerField(_("version"))
    title = models.TextField(_("title"), blank=True)
    effective_on = models.DateField(_("effective"))
    # False if nobody gave that day. It began as the day of the upload, which says nothing of the text's age.
    is_dated = models.BooleanField(default=True, db_default=True, editable=False)
    # This text is out of force from that day on, whatever becomes of the other versions.
    retired_on = models.DateField(_("retired"), null=True, blank=True)
    rolled_back_at = models.DateTimeField(_("rolled back"), null=True, blank=True)
    filename = models.CharField(_("file"), max_length=MAX_NAME_LENGTH)
    source_key = models.CharField(max_length=512, editable=False, db_index=True)
    # SHA-256 of the file, or of this document's clauses where one file holds many documents.
    checksum = models.CharField(max_length=64, editable=False)
    clause_count = models.PositiveIntegerField(_("clauses"))
    warnings = models.JSONField(_("warnings"), default=list, blank=True)
    embedder = models.TextField(_("embedder"), blank=True)
    # Once Crewkeep has later readers than these, it reads the original again.
    readers_version = models.PositiveSmallIntegerField(default=1, db_default=1, editable=False)
    reread_error = models.TextField(blank=True, db_default="", editable=False)
    # Indexes on disk are named after these. They are random, so no other database's index can be taken for ours.
    index_token = models.UUIDField(default=uuid.uuid4, editable=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    objects = VersionQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["document", "number"], name="one_version_a_number")]
        verbose_name = _("version")
        verbose_name_plural = _("versions")

    def __str__(self) -> str:
        return f"{self.document.name} v{self.number}"

    @property
    def clauses(self) -> models.QuerySet["Clause"]:
        """As the document reads now. `all_clauses` also has what earlier readers made of it."""
        return self.all_clauses.filter(superseded_by=0)

    def is_retired(self, day: date) -> bool:
        return self.retired_on is not None and self.retired_on <= day

    @property
    def takes_effect(self) -> bool:
        """One that was rolled back, or retired before it began, neither serves nor replaces another."""
        return not self.rolled_back_at and not self.is_retired(self.effective_on)


def in_force(versions: Iterable[Version], day: date) -> list[Version]:
    """`Version.objects.in_force` for rows that are already loaded, which SQL may have moved past."""
    latest = {
        version.document_id: version
        for version in sorted(versions, key=lambda version: (version.effective_on, version.number))
        if version.takes_effect and version.effective_on <= day
    }
    return [version for version in latest.values() if not version.is_retired(day)]


class Clause(models.Model):
    version = models.ForeignKey(
        Version,
        models.CASCADE,
        verbose_name=_("version"),
        related_name="all_clauses",
        related_query_name="clauses",
        db_index=False,
    )
    position = models.PositiveIntegerField(_("position"))
    label = models.TextField(_("clause"))
    path = models.JSONField(_("headings"), default=list, blank=True)
    page = models.PositiveIntegerField(_("page"), null=True, blank=True)
    text = models.TextField(_("text"))
    ocr = models.BooleanField(_("read by OCR"), default=False, db_default=False)
    # The version of the readers that read this part of the file otherwise, or 0.
    superseded_by = models.PositiveSmallIntegerField(default=0, db_default=0, editable=False)

    class Meta:
        ordering = ["version_id", "position"]
        constraints = [
            models.UniqueConstraint(fields=["version", "superseded_by", "position"], name="one_clause_a_position")
        ]
        verbose_name = _("clause")
        verbose_name_plural = _("clauses")

    def __str__(self) -> str:
        return self.label


class Scan(models.Model):
    """Where OCR found each line on a page of a PDF. A citation marks its quote by these, without running OCR again."""

    version = models.ForeignKey(Version, models.CASCADE, related_name="scans")
    page = models.PositiveIntegerField()
    turn = models.PositiveSmallIntegerField()
    skew = models.FloatField()
    lines = models.JSONField()

    def __str__(self) -> str:
        return f"{self.version}, page {self.page}"
