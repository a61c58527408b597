"""A run, and the rows around it: its events, stream, readings, approvals and usage, and what is sent about it."""

import uuid
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from datetime import timedelta

from django.conf import settings
from django.contrib.auth.models import User
from django.db import models
from django.db.models import F, Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from memory.jobs.job import Job, Outgoing, Queue, enqueue
from memory.models import Conversation
from memory.text import storable
from memory.webhooks.models import EventType, deliver, subscribers_to_run
from pipelines.llm.keys import redact
from pipelines.models.fields import OrderedJSONField

STATUS_CHANGES = {
    *("started", "paused", "handed_back", "recovered", "retried"),
    *("approved", "rejected", "succeeded", "failed", "cancelled"),
}


@dataclass(frozen=True)
class Usage:
    model_calls: int
    tool_calls: int
    prompt_tokens: int
    completion_tokens: int
    total_tokens: int


class Run(Job):
    class Origin(models.TextChoices):
        REQUEST = "request", _("Request")
        SCHEDULE = "schedule", _("Schedule")
        FORK = "fork", _("Fork")
        FOLLOW_UP = "follow_up", _("Follow-up")

    class Links(models.TextChoices):
        """How much is known of what the run was given."""

        RECORDED = "recorded"
        # As for a run of release 1.0.0. They are worked out once, from the wording of its journal.
        UNRECORDED = "unrecorded"
        # The run is newer than a backup that was restored, and only its files were found.
        LOST = "lost"

    class Cleared(models.TextChoices):
        """What forgetting has taken from the run."""

        JOURNAL = "journal"
        INPUTS = "inputs"

    queue = Queue.CREWS
    takes_turns = True

    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    user = models.ForeignKey(User, models.CASCADE, related_name="runs", verbose_name=_("user"))
    conversation = models.ForeignKey(
        Conversation, models.SET_NULL, null=True, blank=True, related_name="runs", verbose_name=_("conversation")
    )
    # A name, because built-in crews have no row and a run outlives its crew.
    crew = models.CharField(_("crew"), max_length=100)
    key = models.CharField(_("idempotency key"), max_length=200, blank=True)
    inputs = OrderedJSONField(_("inputs"), default=dict, blank=True)
    output = models.TextField(_("output"), blank=True)
    data = OrderedJSONField(_("structured output"), null=True, blank=True)

    origin = models.CharField(_("origin"), max_length=16, choices=Origin, default=Origin.REQUEST)
    parent = models.ForeignKey(
        "self", models.SET_NULL, null=True, blank=True, related_name="children", verbose_name=_("parent")
    )
    follow_ups = OrderedJSONField(_("follow-up crews"), default=list, blank=True)

    links = models.CharField(max_length=16, choices=Links, default=Links.UNRECORDED, editable=False)
    cleared = models.CharField(max_length=16, choices=Cleared, blank=True, editable=False)
    # Counts the times that something was forgotten while it worked, so that it can tell that what it read is stale.
    forgettings = models.PositiveIntegerField(default=0, editable=False)
    # The documents whose clauses it saw, directly or in what an earlier run wrote. Staff need them all to see the run.
    documents = models.ManyToManyField("knowledge.Document", related_name="+", editable=False)

    max_tokens = models.PositiveBigIntegerField(_("token budget"), null=True, blank=True)
    time_limit = models.DurationField(_("time limit"), null=True, blank=True)
    # The running time of the attempts so far. Each attempt sets the deadline from what is left.
    time_used = models.DurationField(default=timedelta, editable=False)
    deadline = models.DateTimeField(_("deadline"), null=True, blank=True)

    # What the latest attempt ran.
    version = models.CharField(_("Crewkeep version"), max_length=32, blank=True)
    definition = models.CharField(_("definition hash"), max_length=64, blank=True)
    tools = OrderedJSONField(_("tools offered"), default=list, blank=True)
    # A Flow's steps, and what starts each. The admin draws them.
    steps = OrderedJSONField(default=list, editable=False)

    # Sums over the journal, written with each of its rows. They stay when the journal is archived.
    model_calls = models.PositiveIntegerField(_("model calls"), default=0)
    tool_calls = models.PositiveIntegerField(_("tool calls"), default=0)
    prompt_tokens = models.PositiveBigIntegerField(_("prompt tokens"), default=0)
    completion_tokens = models.PositiveBigIntegerField(_("completion tokens"), default=0)

    class Meta:
        verbose_name = _("run")
        verbose_name_plural = _("runs")
        constraints = [models.UniqueConstraint(fields=["user", "key"], condition=~Q(key=""), name="one_run_per_key")]
        indexes = [
            models.Index(fields=["user", "-created_at"], name="runs_of_user"),
            models.Index(fields=["crew", "-created_at"], name="runs_of_crew"),
            models.Index(fields=["user"], condition=~Q(links="recorded"), name="runs_without_links"),
        ]

    def __str__(self) -> str:
        return f"{self.crew} {self.pk}"

    @property
    def usage(self) -> Usage:
        total = self.prompt_tokens + self.completion_tokens
        return Usage(self.model_calls, self.tool_calls, self.prompt_tokens, self.completion_tokens, total)

    def masked(self, error: str) -> str:
        return redact(error)

    def note(self, event: str, detail: str = "") -> None:
        super().note(event, detail)
        Event.objects.create(run=self, kind=event, detail=storable(detail), attempt=self.attempt)
        if event in STATUS_CHANGES:
            self.tell(Update.Kind.STATUS, status=self.status, reason=event, attempt=self.attempt)
        if event == "paused":
            for approval in self.approvals.filter(decision=Approval.Decision.PENDING):
                self.tell(Update.Kind.APPROVAL, row=approval.pk)
        if event in ("succeeded", "failed", "cancelled", "paused"):
            self.announce()

    def tell(self, kind: str, /, **data: object) -> None:
        """Add to the run's stream. The caller has locked the run's row, so ids are committed in their order."""
        Update.objects.create(run=self, kind=kind, data=data)

    def announce(self) -> None:
        """Queue what other programs are told when it ends or waits."""
        event = EventType(f"run.{self.status}")
        for webhook in subscribers_to_run(event, user_id=self.user_id, crew=self.crew):
            data = {"run": self.pk, "crew": self.crew, "user": self.user.username, "status": self.status}
            data |= {"key": self.key, "parent": self.parent_id, "usage": asdict(self.usage)}
            deliver(webhook, event, data, user=self.user, run_id=self.pk)
        if self.is_finished and settings.CREWKEEP_TRACES_URL:
            enqueue(self.trace_exports.create())


class Event(models.Model):
    """Something that happened to a run between its calls: it started, was recovered, paused, and so on."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="events", verbose_name=_("run"))
    kind = models.CharField(_("kind"), max_length=32)
    detail = models.TextField(_("detail"), blank=True)
    attempt = models.PositiveIntegerField(_("attempt"))
    created_at = models.DateTimeField(_("created"), default=timezone.now)

    class Meta:
        verbose_name = _("event")
        verbose_name_plural = _("events")
        indexes = [models.Index(fields=["created_at"], condition=Q(kind="recovered"), name="recoveries")]

    def __str__(self) -> str:
        return self.kind


class Update(models.Model):
    """One event of a run's live stream. A client resumes from its id. It is dropped when the journal is archived."""

    class Kind(models.TextChoices):
        STATUS = "status"
        STEP = "step"
        TOOL_CALL = "tool_call"
        TEXT = "text"
        SENTENCE = "sentence"
        DISCARD = "discard"
        # These two hold only the id of their row.
        TASK = "task"
        APPROVAL = "approval"

    run = models.ForeignKey(Run, models.CASCADE, related_name="updates", db_index=False)
    kind = models.CharField(max_length=16, choices=Kind)
    data = OrderedJSONField()

    class Meta:
        default_permissions = ()
        indexes = [models.Index(fields=["run", "id"], name="updates_of_run")]

    def __str__(self) -> str:
        return f"update {self.pk} of run {self.run_id}"


class Reading(models.Model):
    """Some of what a run was given, by the names of `memory.provenance`. It stays when the journal is archived."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="readings")
    sources = models.JSONField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"reading {self.pk} of run {self.run_id}"


class Approval(models.Model):
    """A person's decision on one draft, or their answer to one question."""

    class Kind(models.TextChoices):
        DRAFT = "draft", _("Draft")
        QUESTION = "question", _("Question")

    class Decision(models.TextChoices):
        PENDING = "pending", _("Pending")
        APPROVED = "approved", _("Approved")
        REJECTED = "rejected", _("Rejected")

    run = models.ForeignKey(Run, models.CASCADE, related_name="approvals", verbose_name=_("run"))
    # Covers the draft's text, so that a decision never passes to a draft that nobody saw.
    key = models.CharField(max_length=64, editable=False)
    kind = models.CharField(_("kind"), max_length=16, choices=Kind, default=Kind.DRAFT)
    task = models.TextField(_("task"))
    draft = models.TextField(_("draft"))
    # The branches among which a Flow's `@human_feedback` chooses.
    outcomes = OrderedJSONField(_("outcomes"), default=list, editable=False)
    decision = models.CharField(_("decision"), max_length=16, choices=Decision, default=Decision.PENDING)
    comment = models.TextField(_("comment"), blank=True)
    decided_by = models.ForeignKey(
        User, models.SET_NULL, null=True, blank=True, related_name="+", verbose_name=_("decided by")
    )
    created_at = models.DateTimeField(_("created"), default=timezone.now)
    decided_at = models.DateTimeField(_("decided"), null=True, blank=True)

    class Meta:
        verbose_name = _("approval")
        verbose_name_plural = _("approvals")
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="one_approval_per_draft")]

    def __str__(self) -> str:
        return f"{self.task}: {self.decision}"


class CrewUsage(models.Model):
    """All that a crew's runs have ever used. It names no user, so it can outlast them and never falls."""

    COUNTS = ("model_calls", "tool_calls", "prompt_tokens", "completion_tokens")

    crew = models.CharField(max_length=100, primary_key=True)
    model_calls = models.PositiveBigIntegerField(default=0)
    tool_calls = models.PositiveBigIntegerField(default=0)
    prompt_tokens = models.PositiveBigIntegerField(default=0)
    completion_tokens = models.PositiveBigIntegerField(default=0)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.crew

    @classmethod
    def add(cls, crew: str, usage: Mapping[str, int]) -> None:
        """All runs of the crew share the row, so this belongs at the end of a transaction."""
        sums = {name: F(name) + amount for name, amount in usage.items() if amount}
        row = cls.objects.filter(crew=crew)
        if sums and not row.update(**sums):
            cls.objects.get_or_create(crew=crew)
            row.update(**sums)


class ApprovalMail(Outgoing):
    """The e-mail that asks one person to decide. It is written when it is sent, so its row holds no text."""

    approval = models.ForeignKey(Approval, models.CASCADE, related_name="mails")
    user = models.ForeignKey(User, models.CASCADE, related_name="+")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.log_name


class TraceExport(Outgoing):
    """The sending of a finished run's OpenTelemetry spans, which are made when they are sent.

    A run that is retried ends again, and has another.
    """

    # It reads a whole journal into memory.
    may_kill_workers = True

    run = models.ForeignKey(Run, models.CASCADE, related_name="trace_exports")

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.log_name
