"""What is known: facts with their history, the banks that own them, core blocks and distillations."""

import uuid
from datetime import datetime

from django.conf import settings
from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.text import Truncator

NAME_LENGTH = 200


class Bank(models.Model):
    """The memory of one user, or of one crew's team. Its row is the lock that every write to that memory takes."""

    # Random, so that a cached index can never be taken for that of a later bank of the same owner.
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    user = models.OneToOneField(settings.AUTH_USER_MODEL, models.CASCADE, null=True, blank=True, related_name="bank")
    team = models.CharField(max_length=NAME_LENGTH, blank=True, help_text="The crew whose users share this memory.")
    revision = models.BigIntegerField(default=0, editable=False)

    class Meta:
        constraints = [
            models.CheckConstraint(
                condition=Q(user__isnull=False, team="") | (Q(user__isnull=True) & ~Q(team="")),
                name="bank_has_one_owner",
            ),
            models.UniqueConstraint(fields=["team"], condition=Q(user__isnull=True), name="bank_once_per_team"),
        ]

    def __str__(self) -> str:
        return f"team {self.team}" if self.team else str(self.user)


class FactType(models.TextChoices):
    PROFILE = "profile"
    BUSINESS_STATE = "business_state"
    ENTITY = "entity"
    EPISODE = "episode"


class Retirement(models.TextChoices):
    MANUAL = "manual"
    EXPIRED = "expired"
    UNUSED = "unused"
    MERGED = "merged"
    CONDENSED = "condensed"


class FactQuerySet(models.QuerySet["Fact"]):
    def active(self, at: datetime | None = None) -> "FactQuerySet":
        """The facts that hold now, or that held at the given time."""
        at = at or timezone.now()
        ended = Q(valid_until__lte=at) | Q(expires_at__lte=at) | Q(retired_at__lte=at)
        return self.filter(valid_from__lte=at).exclude(ended)

    def oldest_first(self) -> "FactQuerySet":
        return self.order_by("valid_from", "created_at")


class Fact(models.Model):
    """One version of one small statement. Its text never changes: a correction is a new version."""

    Type = FactType

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    bank = models.ForeignKey(Bank, models.CASCADE, related_name="facts", db_index=False)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="facts",
        help_text="Empty for team memory.",
    )
    text = models.TextField()
    fingerprint = models.CharField(max_length=32, editable=False)
    key = models.CharField(max_length=NAME_LENGTH, blank=True, help_text="One fact at a time holds a key in a scope.")
    scope = models.CharField(max_length=NAME_LENGTH, default="/")
    type = models.CharField(max_length=16, choices=FactType, default=FactType.PROFILE)
    categories = models.JSONField(default=list, blank=True)
    entities = models.JSONField(default=list, blank=True, help_text="The names of what it is about.")
    entity_type = models.CharField(max_length=NAME_LENGTH, blank=True)
    importance = models.FloatField(default=0.5)
    pinned = models.BooleanField(default=False, help_text="Distillation leaves it alone.")
    source_id = models.CharField(max_length=NAME_LENGTH, blank=True, help_text="Its source's id in another system.")

    lineage = models.UUIDField(default=uuid.uuid4, editable=False, help_text="Shared by the versions of one fact.")
    valid_from = models.DateTimeField()
    valid_until = models.DateTimeField(null=True, blank=True)
    superseded_by = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="supersedes")
    expires_at = models.DateTimeField(null=True, blank=True)
    retired_at = models.DateTimeField(null=True, blank=True)
    retired_as = models.CharField(max_length=16, choices=Retirement, blank=True)
    merged_into = models.ForeignKey("self", models.SET_NULL, null=True, blank=True, related_name="merged_from")

    created_at = models.DateTimeField(default=timezone.now, db_index=True)
    stated_at = models.DateTimeField(help_text="When it was last stated.")
    recalled_at = models.DateTimeField(null=True, blank=True, help_text="When it was last recalled.")
    revision = models.BigIntegerField(default=0, editable=False)

    objects = FactQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["lineage"], condition=Q(valid_until=None), name="fact_has_one_open_version")
        ]
        indexes = [
            models.Index(fields=["bank", "revision"], name="fact_by_revision"),
            models.Index(fields=["bank", "fingerprint"], name="fact_by_fingerprint"),
            models.Index(fields=["bank", "key", "scope"], name="fact_by_key"),
            models.Index(fields=["lineage", "valid_from"], name="fact_by_lineage"),
        ]

    def __str__(self) -> str:
        return Truncator(self.text).chars(60)

    def holds_at(self, time: datetime) -> bool:
        ends = (self.valid_until, self.expires_at, self.retired_at)
        return self.valid_from <= time and all(end is None or time < end for end in ends)

    @property
    def state(self) -> str:
        """One of active, future, superseded, retired and expired."""
        now = timezone.now()
        if self.holds_at(now):
            return "active"
        if self.valid_until and self.valid_until <= now:
            return "superseded"
        if self.retired_at:
            return "retired"
        return "future" if now < self.valid_from else "expired"


class Mention(models.Model):
    """One time that a fact was stated. The first is its source, and each later one reinforced it."""

    fact = models.ForeignKey(Fact, models.CASCADE, related_name="mentions")
    at = models.DateTimeField()
    conversation = models.ForeignKey(
        "memory.Conversation", models.SET_NULL, null=True, blank=True, related_name="mentions"
    )
    # Not a foreign key: the link must still resolve when the message has moved to the archive.
    event_id = models.UUIDField(null=True, blank=True, db_index=True, help_text="The message that stated it.")

    class Meta:
        ordering = ["at", "id"]

    def __str__(self) -> str:
        return f"{self.fact} ({self.at:%Y-%m-%d})"


class Block(models.Model):
    """One version of a core block, a short note that is always in the user's prompts."""

    user = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="blocks", db_index=False)
    label = models.CharField(max_length=40)
    version = models.PositiveIntegerField()
    text = models.TextField(blank=True)
    author = models.CharField(max_length=NAME_LENGTH, blank=True, help_text="The person or agent that wrote it.")
    created_at = models.DateTimeField(default=timezone.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "label", "version"], name="block_version_once")]

    def __str__(self) -> str:
        return f"{self.label} v{self.version}"


class Distillation(models.Model):
    """One pass of distillation. It holds nothing personal: its retirements belong to their facts."""

    created_at = models.DateTimeField(default=timezone.now)
    undone_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return f"distillation {self.pk}"


class DistilledFact(models.Model):
    """A fact that a distillation retired, and that undoing it brings back."""

    distillation = models.ForeignKey(Distillation, models.CASCADE, related_name="retirements")
    fact = models.ForeignKey(Fact, models.CASCADE, related_name="distillations")
    reason = models.CharField(max_length=16, choices=Retirement)
    into = models.ForeignKey(Fact, models.CASCADE, null=True, blank=True, related_name="+")
    into_before = models.JSONField(default=dict, blank=True, help_text="The fields of `into` that a merge changed.")
    retired_at = models.DateTimeField()

    def __str__(self) -> str:
        return f"{self.fact} ({self.reason})"
