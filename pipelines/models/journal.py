"""What a run stores so that work is not done twice, by its own later attempts or by later runs.

Each row belongs to one run, so forgetting and erasure reach it.
"""

from django.db import models
from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from pipelines.models.fields import OrderedJSONField
from pipelines.models.runs import Run

# Covers how keys are made and the shape of results. A row in another format is never replayed.
JOURNAL_FORMAT = 1
# Leaves room in a checkpoint's name for the number that tells it from another of that name.
MAX_TASK_NAME_LENGTH = 190


class Call(models.Model):
    """One row of the journal: a result that a resumed run reads instead of asking for it again."""

    class Kind(models.TextChoices):
        MODEL = "model", _("Model call")
        TOOL = "tool", _("Tool call")
        RECALL = "recall", _("Recall")
        SEARCH = "search", _("Search")
        VALUE = "value", _("Value")

    class Outcome(models.TextChoices):
        OK = "ok", _("Succeeded")
        FAILED = "failed", _("Failed")
        INVALID = "invalid", _("Invalid arguments")

    run = models.ForeignKey(Run, models.CASCADE, related_name="calls", verbose_name=_("run"))
    format = models.PositiveSmallIntegerField(default=JOURNAL_FORMAT, editable=False)
    # A hash of the request and of the task or tool call that made it. The occurrence counts equal keys from 0.
    key = models.CharField(max_length=64, editable=False)
    occurrence = models.PositiveIntegerField(default=0, editable=False)
    kind = models.CharField(_("kind"), max_length=16, choices=Kind)
    name = models.TextField(_("name"))
    task = models.TextField(_("task"), blank=True)
    agent = models.TextField(_("agent"), blank=True)
    # A prompt may be stored as the continuation of an earlier one. `pipelines.journal.calls` makes it whole.
    request = OrderedJSONField(_("request"), null=True)
    result = OrderedJSONField(_("result"), null=True)
    outcome = models.CharField(_("outcome"), max_length=16, choices=Outcome, default=Outcome.OK)
    # Set on the calls that led a run into failure, so that a retry does not replay its way there again.
    discarded = models.BooleanField(_("discarded"), default=False)
    prompt_tokens = models.PositiveIntegerField(_("prompt tokens"), default=0)
    completion_tokens = models.PositiveIntegerField(_("completion tokens"), default=0)
    attempt = models.PositiveIntegerField(_("attempt"), default=1)
    started_at = models.DateTimeField(_("started"), default=timezone.now)
    finished_at = models.DateTimeField(_("finished"), default=timezone.now)

    class Meta:
        verbose_name = _("call")
        verbose_name_plural = _("calls")
        constraints = [
            models.UniqueConstraint(
                fields=["run", "key", "occurrence"], condition=Q(discarded=False), name="one_result_per_call"
            )
        ]

    def __str__(self) -> str:
        return f"{self.kind} {self.name}"


class Checkpoint(models.Model):
    """A finished task or Flow step. A resumed run skips it, with its guardrails and callbacks."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="checkpoints", verbose_name=_("run"))
    task = models.CharField(_("task"), max_length=200)
    position = models.PositiveIntegerField(_("position"))
    # For a task, a hash of its definition and context. It is blank on a fork's copies, which hold whatever changed.
    # For a step, a hash of its place in the run.
    key = models.CharField(max_length=64, blank=True, editable=False)
    agent = models.TextField(_("agent"), blank=True)
    output = models.TextField(_("output"), blank=True)
    data = OrderedJSONField(_("structured output"), null=True, blank=True)
    # For a step: its Flow, its result with its types, and what it changed in the state.
    step = OrderedJSONField(null=True, editable=False)
    edited = models.BooleanField(_("edited"), default=False)
    started_at = models.DateTimeField(_("started"), default=timezone.now)
    finished_at = models.DateTimeField(_("finished"), default=timezone.now)

    class Meta:
        verbose_name = _("checkpoint")
        verbose_name_plural = _("checkpoints")
        constraints = [models.UniqueConstraint(fields=["run", "task"], name="one_checkpoint_per_task")]

    def __str__(self) -> str:
        return self.task


class FlowState(models.Model):
    """The state that a Flow with `@persist` last saved in a run. A later run of the same user asks for it by its id."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="flow_states", db_index=False)
    # A hash of the state's id, which a user may have chosen.
    key = models.CharField(max_length=64, db_index=True)
    state = OrderedJSONField()
    saved_at = models.DateTimeField()

    class Meta:
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["run", "key"], name="one_state_per_flow")]

    def __str__(self) -> str:
        return f"flow state of run {self.run_id}"


class KnowledgeVector(models.Model):
    """The embedding of a piece of a crew's `knowledge_sources`, kept so that the same text is embedded once."""

    run = models.ForeignKey(Run, models.CASCADE, related_name="knowledge_vectors")
    # A hash of the embedder and the text. The text itself is not stored.
    key = models.CharField(max_length=64, unique=True)
    vector = models.BinaryField()

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.key
