from django.db import models
from django.utils.translation import gettext_lazy as _

from memory.knowledge.models import Clause
from pipelines.models import Run


class Answer(models.Model):
    """What a run's answer rests on. Its text is the run's output, which outlives the chat message."""

    class Basis(models.TextChoices):
        CHECKED = "checked", _("Written by the model, with checked citations")
        QUOTED = "quoted", _("Quoted clauses")
        NOT_COVERED = "not_covered", _("Not covered by the documents")
        PERSONAL = "personal", _("From the user's own memory, files or reminders")

    run = models.OneToOneField(Run, models.CASCADE, primary_key=True, related_name="answer", verbose_name=_("run"))
    basis = models.CharField(_("basis"), max_length=16, choices=Basis)
    # False for an answer from the time when only its quotes were checked, and not what it said.
    by_sentence = models.BooleanField(default=False, db_default=False, editable=False)
    # It is about a named day or compares versions, so no later version makes it outdated.
    is_dated = models.BooleanField(default=False, db_default=False, editable=False)

    class Meta:
        verbose_name = _("answer")
        verbose_name_plural = _("answers")

    def __str__(self) -> str:
        return f"{self.run_id} ({self.basis})"


class Citation(models.Model):
    answer = models.ForeignKey(Answer, models.CASCADE, related_name="citations", verbose_name=_("answer"))
    # The [1] in the answer's text. Quotes from one clause share it.
    number = models.PositiveSmallIntegerField(_("number"))
    clause = models.ForeignKey(Clause, models.PROTECT, related_name="citations", verbose_name=_("clause"))
    # The clause's own text, from the character at `start`.
    quote = models.TextField(_("quote"))
    start = models.PositiveIntegerField(editable=False)

    class Meta:
        ordering = ["number", "start"]
        verbose_name = _("citation")
        verbose_name_plural = _("citations")

    def __str__(self) -> str:
        return f"[{self.number}] {self.clause}"
