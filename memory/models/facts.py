"""What is known: facts with their history and their entities, the memories that own them, core blocks, distillations.

Every write to a memory happens inside `writing(memory)`. That lock makes writes apply one at a time, and their
revisions commit in order.
"""

import time
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models, transaction
from django.db.models import Q
from django.utils import timezone
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from memory.errors import InvalidInput, NotFound, TooLarge
from memory.text import fold, storable

NAME_LENGTH = 200


class Memory(models.Model):
    """The memory of one user, or of one crew's team. Its row is the lock that every write to that memory takes."""

    # Random, so that a cached index can never be taken for that of a later memory of the same owner.
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    user = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, verbose_name=_("user"), null=True, blank=True, related_name="memory"
    )
    team = models.CharField(
        _("team"), max_length=NAME_LENGTH, blank=True, help_text=_("The crew whose users share this memory.")
    )
    revision = models.BigIntegerField(default=0, editable=False)

    class Meta:
        verbose_name = _("memory")
        verbose_name_plural = _("memories")
        constraints = [
            models.CheckConstraint(
                condition=Q(user__isnull=False, team="") | (Q(user__isnull=True) & ~Q(team="")),
                name="memory_has_one_owner",
            ),
            models.UniqueConstraint(fields=["team"], condition=Q(user__isnull=True), name="memory_once_per_team"),
        ]

    def __str__(self) -> str:
        return f"team {self.team}" if self.team else str(self.user)


def get_memory(*, user: User | None = None, team: str = "") -> Memory:
    """The memory of a user or of a crew's team, made on first use."""
    team = clean_team(team)
    if (user is None) == (not team):
        raise InvalidInput("Name either a user or a team.")
    if len(team) > NAME_LENGTH:
        raise InvalidInput(f"A team's name can have at most {NAME_LENGTH} characters.")
    return Memory.objects.get_or_create(user=user, team=team)[0]


def clean_team(name: str) -> str:
    return storable(name).strip()


@contextmanager
def writing(memory: Memory) -> Iterator[None]:
    """A transaction that owns the memory. Rows stamped with `memory.revision` inside it reach every process's index."""
    with transaction.atomic():
        try:
            memory.refresh_from_db(fields=["revision"], from_queryset=Memory.objects.select_for_update(no_key=True))
        except Memory.DoesNotExist:
            raise NotFound("This memory has been erased.") from None
        # Following the clock means that a number which was rolled back is not handed out again.
        memory.revision = max(memory.revision + 1, time.time_ns() // 1000)
        memory.save(update_fields=["revision"])
        yield


class FactType(models.TextChoices):
    PROFILE = "profile", _("Profile")
    BUSINESS_STATE = "business_state", _("Business state")
    ENTITY = "entity", _("Entity")
    EPISODE = "episode", _("Episode")


def clean_type(name: str) -> str:
    name = fold(name).replace(" ", "_").replace("-", "_")
    if name not in FactType.values:
        raise InvalidInput(f"There is no type of fact named {name!r}. Use one of {', '.join(FactType.values)}.")
    return name


def clean_scope(scope: str) -> str:
    segments = [segment.strip() for segment in storable(scope).split("/") if segment.strip()]
    if {".", ".."} & set(segments):
        raise InvalidInput("A scope is a path such as /projects/apollo, without . or .. in it.")
    return clean_short_text("/" + "/".join(segments), "A scope")


def enclosing_scopes(scope: str) -> list[str]:
    """For /a/b these are /, /a and /a/b: scopes match by whole segments, so /user/1 never holds /user/12."""
    segments = scope.rstrip("/").split("/")
    return ["/".join(segments[:end]) or "/" for end in range(1, len(segments) + 1)]


def clean_short_text(name: str, what: str) -> str:
    name = " ".join(storable(name).split())
    if max(len(name), len(fold(name))) > NAME_LENGTH:
        raise TooLarge(f"{what} can have at most {NAME_LENGTH} characters.")
    return name


class Retirement(models.TextChoices):
    MANUAL = "manual", _("Manual")
    EXPIRED = "expired", _("Expired")
    UNUSED = "unused", _("Unused")
    MERGED = "merged", _("Merged")
    CONDENSED = "condensed", _("Condensed")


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
    memory = models.ForeignKey(Memory, models.CASCADE, verbose_name=_("memory"), related_name="facts", db_index=False)
    user = models.ForeignKey(
        settings.AUTH_USER_MODEL,
        models.CASCADE,
        verbose_name=_("user"),
        null=True,
        blank=True,
        related_name="facts",
        help_text=_("Empty for team memory."),
    )
    text = models.TextField(_("text"))
    fingerprint = models.CharField(max_length=32, editable=False)
    key = models.CharField(
        _("key"), max_length=NAME_LENGTH, blank=True, help_text=_("One fact at a time holds a key in a scope.")
    )
    scope = models.CharField(_("scope"), max_length=NAME_LENGTH, default="/")
    type = models.CharField(_("type"), max_length=16, choices=FactType, default=FactType.PROFILE)
    categories = models.JSONField(_("categories"), default=list, blank=True)
    entities = models.JSONField(_("entities"), default=list, blank=True, help_text=_("The names of what it is about."))
    entity_type = models.CharField(_("entity type"), max_length=NAME_LENGTH, blank=True)
    # Each has the fields of `memory.entities.Relation`. Their names are among the entities too.
    relations = models.JSONField(_("relations"), default=list, blank=True)
    # Whether one of them makes two names one entity.
    is_alias = models.BooleanField(default=False, editable=False)
    about = models.CharField(
        _("about"), max_length=NAME_LENGTH, blank=True, help_text=_("Who it is about, if that is not the user.")
    )
    is_past = models.BooleanField(_("past"), default=False, help_text=_("It tells how things were, not how they are."))
    quote = models.TextField(_("quote"), blank=True, help_text=_("The user's words from which it was learned."))
    importance = models.FloatField(_("importance"), default=0.5)
    pinned = models.BooleanField(_("pinned"), default=False, help_text=_("Distillation leaves it alone."))
    source_id = models.CharField(
        _("source id"), max_length=NAME_LENGTH, blank=True, help_text=_("Its source's id in another system.")
    )

    # Shared by the versions of one fact.
    lineage = models.UUIDField(default=uuid.uuid4, editable=False)
    valid_from = models.DateTimeField(_("valid from"))
    valid_until = models.DateTimeField(_("valid until"), null=True, blank=True)
    superseded_by = models.ForeignKey(
        "self", models.SET_NULL, verbose_name=_("superseded by"), null=True, blank=True, related_name="supersedes"
    )
    expires_at = models.DateTimeField(_("expires"), null=True, blank=True)
    retired_at = models.DateTimeField(_("retired"), null=True, blank=True)
    retired_as = models.CharField(_("retired as"), max_length=16, choices=Retirement, blank=True)
    merged_into = models.ForeignKey(
        "self", models.SET_NULL, verbose_name=_("merged into"), null=True, blank=True, related_name="merged_from"
    )

    created_at = models.DateTimeField(_("created"), default=timezone.now, db_index=True)
    stated_at = models.DateTimeField(_("last stated"))
    recalled_at = models.DateTimeField(_("last recalled"), null=True, blank=True)
    revision = models.BigIntegerField(default=0, editable=False)

    objects = FactQuerySet.as_manager()

    class Meta:
        verbose_name = _("fact")
        verbose_name_plural = _("facts")
        constraints = [
            models.UniqueConstraint(fields=["lineage"], condition=Q(valid_until=None), name="fact_has_one_open_version")
        ]
        indexes = [
            models.Index(fields=["memory", "revision"], name="fact_by_revision"),
            models.Index(fields=["memory", "fingerprint"], name="fact_by_fingerprint"),
            models.Index(fields=["memory", "key", "scope"], name="fact_by_key"),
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

    fact = models.ForeignKey(Fact, models.CASCADE, verbose_name=_("fact"), related_name="mentions")
    at = models.DateTimeField(_("stated"))
    conversation = models.ForeignKey(
        "memory.Conversation",
        models.SET_NULL,
        verbose_name=_("conversation"),
        null=True,
        blank=True,
        related_name="mentions",
    )
    # The message that stated it. Not a foreign key, because the link must outlast its move to the archive.
    event_id = models.UUIDField(null=True, blank=True, db_index=True)
    # The run that stored it, if an agent or a crew's code did.
    run_id = models.UUIDField(null=True, editable=False)

    class Meta:
        verbose_name = _("mention")
        verbose_name_plural = _("mentions")
        ordering = ["at", "id"]

    def __str__(self) -> str:
        return f"{self.fact} ({self.at:%Y-%m-%d})"


class Entity(models.Model):
    """A name that a memory's facts use. It is derived from them, and goes with the last that does."""

    memory = models.ForeignKey(
        Memory, models.CASCADE, verbose_name=_("memory"), related_name="entities", db_index=False
    )
    name = models.CharField(_("name"), max_length=NAME_LENGTH)
    # The form in which names are compared.
    folded = models.CharField(max_length=NAME_LENGTH, editable=False)
    type = models.CharField(_("type"), max_length=NAME_LENGTH, blank=True)
    facts = models.ManyToManyField(Fact, related_name="named", editable=False)

    class Meta:
        verbose_name = _("entity")
        verbose_name_plural = _("entities")
        constraints = [models.UniqueConstraint(fields=["memory", "folded"], name="entity_once_per_memory")]

    def __str__(self) -> str:
        return self.name


class Block(models.Model):
    """One version of a core block, a short note that is always in the user's prompts."""

    user = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, verbose_name=_("user"), related_name="blocks", db_index=False
    )
    label = models.CharField(_("label"), max_length=40)
    version = models.PositiveIntegerField(_("version"))
    text = models.TextField(_("text"), blank=True)
    author = models.CharField(
        _("author"), max_length=NAME_LENGTH, blank=True, help_text=_("The person or agent that wrote it.")
    )
    run_id = models.UUIDField(null=True, editable=False)
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    class Meta:
        verbose_name = _("core block")
        verbose_name_plural = _("core blocks")
        constraints = [models.UniqueConstraint(fields=["user", "label", "version"], name="block_version_once")]

    def __str__(self) -> str:
        return f"{self.label} v{self.version}"


class Distillation(models.Model):
    """One pass of distillation. It holds nothing personal: its retirements belong to their facts."""

    created_at = models.DateTimeField(_("created"), default=timezone.now)
    undone_at = models.DateTimeField(_("undone"), null=True, blank=True)

    class Meta:
        verbose_name = _("distillation")
        verbose_name_plural = _("distillations")

    def __str__(self) -> str:
        return f"distillation {self.pk}"


class DistilledFact(models.Model):
    """A fact that a distillation retired, and that undoing it brings back."""

    distillation = models.ForeignKey(Distillation, models.CASCADE, related_name="retirements")
    fact = models.ForeignKey(Fact, models.CASCADE, verbose_name=_("fact"), related_name="distillations")
    reason = models.CharField(_("reason"), max_length=16, choices=Retirement)
    into = models.ForeignKey(
        Fact, models.CASCADE, verbose_name=_("merged into"), null=True, blank=True, related_name="+"
    )
    # The fields of `into` that a merge changed.
    into_before = models.JSONField(default=dict, blank=True)
    retired_at = models.DateTimeField(_("retired"))

    class Meta:
        verbose_name = _("distilled fact")
        verbose_name_plural = _("distilled facts")

    def __str__(self) -> str:
        return f"{self.fact} ({self.reason})"
