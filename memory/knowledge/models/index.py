"""What SQL holds for search: the vectors, and pointers to the indexes that are built from them."""

import uuid

from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _


class PieceEmbedding(models.Model):
    """The vector of a piece of text. It is found by the text's digest, so a text is embedded only once."""

    embedder = models.TextField()
    digest = models.BigIntegerField()
    vector = models.BinaryField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["digest", "embedder"], name="one_vector_a_text")]

    def __str__(self) -> str:
        return f"{self.embedder} {self.digest}"


class IndexState(models.Model):
    """One row. Each search reads its stamp, which is how every process learns of a change."""

    ID = 1

    stamp = models.UUIDField(default=uuid.uuid4)
    # The job that last took its turn to write the index.
    writer = models.ForeignKey("Reindex", models.SET_NULL, null=True, related_name="+")

    def __str__(self) -> str:
        return str(self.stamp)

    @classmethod
    def touch(cls) -> None:
        """Announce a change. Call it first in the change's transaction: the row's lock puts writers in line."""
        cls.objects.update_or_create(pk=cls.ID, defaults={"stamp": uuid.uuid4()})


def new_collection_name() -> str:
    return f"crewkeep-{uuid.uuid4().hex}"


class ChromaCollection(models.Model):
    """A collection on the Chroma server. Search uses the live one, so switching is one transaction."""

    class State(models.TextChoices):
        BUILDING = "building", _("Building")
        LIVE = "live", _("Live")
        RETIRED = "retired", _("Retired")

    name = models.CharField(_("name"), max_length=63, unique=True, default=new_collection_name)
    embedder = models.TextField(_("embedder"))
    state = models.CharField(_("state"), max_length=16, choices=State, default=State.BUILDING)
    # Names the versions that it was last verified to hold. A search of any others does without it.
    fingerprint = models.CharField(max_length=64, blank=True, editable=False)
    size = models.PositiveIntegerField(_("vectors"), default=0)
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    retired_at = models.DateTimeField(_("retired"), null=True, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["state"], condition=Q(state="live"), name="one_live_collection")]
        verbose_name = _("Chroma collection")
        verbose_name_plural = _("Chroma collections")

    def __str__(self) -> str:
        return self.name

    @classmethod
    def live(cls) -> "ChromaCollection | None":
        return cls.objects.filter(state=cls.State.LIVE).first()
