from pathlib import PurePosixPath

from django.contrib.auth.models import User
from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from memory import provenance
from pipelines.models import Run

MAX_KEY_LENGTH = 1024


class Artifact(models.Model):
    """A file that a run stored. It is deleted by forgetting it, which also reaches its object and its copies."""

    class Kind(models.TextChoices):
        REPORT = "report", _("Report")
        FILE = "file", _("File")

    run = models.ForeignKey(Run, models.CASCADE, related_name="artifacts", verbose_name=_("run"), db_index=False)
    user = models.ForeignKey(User, models.CASCADE, related_name="artifacts", verbose_name=_("user"), db_index=False)
    kind = models.CharField(_("kind"), max_length=16, choices=Kind, default=Kind.FILE)
    name = models.CharField(_("name"), max_length=512)
    # Where in its working folder the run wrote the file, so that a resumed run finds it there. Otherwise blank.
    path = models.TextField(blank=True, editable=False)
    key = models.CharField(_("storage key"), max_length=MAX_KEY_LENGTH, unique=True)
    content_type = models.CharField(_("content type"), max_length=128)
    size = models.PositiveBigIntegerField(_("bytes"))
    sha256 = models.CharField("SHA-256", max_length=64)
    # A model wrote it after seeing something that has since been forgotten.
    is_withheld = models.BooleanField(_("kept from models"), default=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    class Meta:
        verbose_name = _("artifact")
        verbose_name_plural = _("artifacts")
        constraints = [models.UniqueConstraint(fields=["run", "name"], name="one_artifact_per_name")]
        indexes = [models.Index(fields=["user", "-created_at"], name="artifacts_of_user")]

    def __str__(self) -> str:
        return self.name

    @property
    def sources(self) -> tuple[str, ...]:
        return provenance.with_author(provenance.file(self.key), self.run_id)

    @property
    def filename(self) -> str:
        """The name for a download, without its folders."""
        return PurePosixPath(self.name).name
