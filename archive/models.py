"""The catalogue of the archive, which storage alone can rebuild, and the records of forgetting and erasure."""

from collections.abc import Iterable
from uuid import UUID, uuid4

from django.contrib.auth.models import User
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from memory.jobs.job import Job
from memory.models import Conversation, Message
from pipelines.models import Run


class SegmentKind(models.TextChoices):
    CHAT = "chat", _("Chat messages")
    TRACE = "trace", _("Agent traces")
    JOURNAL = "journal", _("Run journals")


class SegmentQuerySet(models.QuerySet["Segment"]):
    def live(self) -> "SegmentQuerySet":
        return self.filter(state=Segment.State.LIVE)

    def cold(self) -> "SegmentQuerySet":
        return self.live().filter(is_cold=True)


class Segment(models.Model):
    """One object in storage: records of one kind, one user and one UTC day."""

    class State(models.TextChoices):
        DRAFT = "draft", _("Being written")
        LIVE = "live", _("Stored")
        OBSOLETE = "obsolete", _("To be deleted")

    # Deleting the user would leave the object behind with nothing to say so. Erasure deletes both.
    user = models.ForeignKey(User, models.PROTECT, related_name="segments", verbose_name=_("user"))
    kind = models.CharField(_("kind"), max_length=16, choices=SegmentKind)
    day = models.DateField(_("day"), db_index=True)
    key = models.CharField(_("storage key"), max_length=255, unique=True)
    count = models.PositiveIntegerField(_("records"))
    size = models.PositiveBigIntegerField(_("bytes"))
    state = models.CharField(_("state"), max_length=16, choices=State, default=State.DRAFT)
    # It has chat messages that have left SQL, so recall reads it.
    is_cold = models.BooleanField(default=False, editable=False)
    # What made its vectors, once it has them all. See `archive.cold.vectors`.
    embedder = models.CharField(max_length=350, blank=True, editable=False)
    # When its vectors were last written, all or some.
    embedded_at = models.DateTimeField(null=True, editable=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    objects = SegmentQuerySet.as_manager()

    class Meta:
        verbose_name = _("archive object")
        verbose_name_plural = _("archive objects")
        indexes = [models.Index(fields=["state"], condition=~Q(state="live"), name="segments_to_sweep")]

    def __str__(self) -> str:
        return f"{self.kind} {self.day} ({self.count})"


class Part(models.Model):
    """The messages of one conversation in a segment. Their ids are packed, so that no row stays for each message."""

    segment = models.ForeignKey(Segment, models.CASCADE, related_name="parts")
    conversation = models.ForeignKey(Conversation, models.CASCADE, related_name="archived_parts", db_index=False)
    first_at = models.DateTimeField()
    last_at = models.DateTimeField()
    packed_ids = models.BinaryField()

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["conversation", "last_at"], name="parts_of_conversation")]

    def __str__(self) -> str:
        return f"conversation {self.conversation_id} in segment {self.segment_id}"

    @staticmethod
    def pack(event_ids: Iterable[UUID]) -> bytes:
        return b"".join(event_id.bytes for event_id in event_ids)

    def holds(self, event_id: UUID) -> bool:
        packed = bytes(self.packed_ids)
        start = packed.find(event_id.bytes)
        # The end of one id and the start of the next may spell it too.
        return start >= 0 and (start % 16 == 0 or event_id in self.event_ids)

    @property
    def event_ids(self) -> set[UUID]:
        packed = bytes(self.packed_ids)
        return {UUID(bytes=packed[start : start + 16]) for start in range(0, len(packed), 16)}


class Copy(models.Model):
    """Says that a message which is still in SQL is in this segment too."""

    # Without a constraint, forgetting a message cannot fail because it was being copied at that moment.
    message = models.OneToOneField(Message, models.CASCADE, primary_key=True, related_name="copy", db_constraint=False)
    segment = models.ForeignKey(Segment, models.CASCADE, related_name="copies")
    # The id that it first had, which orders messages of equal time. A restored row has a newer one.
    position = models.BigIntegerField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"message {self.message_id} in segment {self.segment_id}"


class MovedJournal(models.Model):
    """Says that a run's calls and events are in this segment."""

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="moved_journal")
    segment = models.ForeignKey(Segment, models.CASCADE, related_name="journals")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"run {self.run_id} in segment {self.segment_id}"


class ForgettingQuerySet(models.QuerySet["Forgetting"]):
    def unfinished(self) -> "ForgettingQuerySet":
        """Failed ones too, because what they forget is still in the archive."""
        return self.exclude(status=Job.Status.SUCCEEDED)


class Forgetting(Job):
    """One forgetting of one person's data, or of a team's facts. Its id is that of its entry in the ledger.

    The row stays once it has succeeded, to say that this database has applied that entry.
    """

    id = models.UUIDField(primary_key=True, default=uuid4, editable=False)
    user = models.ForeignKey(User, models.CASCADE, null=True, related_name="forgettings")
    # See `archive.cold.decision`. At the end only its links are left.
    decision = models.JSONField(default=dict)
    # Whether it is done in SQL, so that only the archive is left.
    applied = models.BooleanField(default=False)
    # What release 1.0.0 had been asked to forget and had not finished, until a decision is made from it.
    unplanned = models.JSONField(default=dict)

    objects = ForgettingQuerySet.as_manager()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.log_name


class Stray(models.Model):
    """A file that a restore found no row for, and no owner."""

    key = models.CharField(max_length=1024, unique=True)
    stored_at = models.DateTimeField()
    found_at = models.DateTimeField(default=timezone.now)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.key


class Erasure(models.Model):
    """The progress and the receipt of one erasure. Its id is that of its entry in the ledger."""

    id = models.UUIDField(primary_key=True, editable=False)
    owner = models.CharField(_("hash of the name"), max_length=32, db_index=True)
    # Redis keys are named after this number, and may have to be deleted after the user's row.
    account = models.BigIntegerField(null=True, editable=False)
    removed = models.JSONField(_("removed"), default=dict)
    started_at = models.DateTimeField(_("started"), default=timezone.now)
    finished_at = models.DateTimeField(_("finished"), null=True, blank=True)

    class Meta:
        verbose_name = _("erasure")
        verbose_name_plural = _("erasures")

    def __str__(self) -> str:
        return str(self.pk)
