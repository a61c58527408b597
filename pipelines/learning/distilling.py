"""Distillation, with the model condensing related facts where one is set."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.contrib.auth.models import User

from memory.facts import distillation
from memory.models import Fact
from pipelines.learning.prompts import UnusableReply, ask_for_object
from pipelines.learning.support import says_the_same
from pipelines.llm import chat


@dataclass(frozen=True)
class Distilled:
    """A report without the facts' texts, for records that outlive the facts."""

    id: int | None
    merged: int
    expired: int
    unused: int
    condensed: int
    errors: list[str]


def distill(*, user: User | None = None, dry_run: bool = False) -> distillation.Report:
    return distillation.distill(user=user, dry_run=dry_run, condense=_condense if chat.is_configured() else None)


def distill_all() -> Distilled:
    report = distill()
    return Distilled(report.id, report.merged, report.expired, report.unused, report.condensed, report.errors)


def _condense(facts: Sequence[Fact]) -> str | None:
    try:
        text = ask_for_object("condense", having={"text"}, facts=facts)["text"]
    except UnusableReply:
        return None  # One bad reply is no reason to give up on the other groups.
    return text if isinstance(text, str) and says_the_same(text, [fact.text for fact in facts]) else None
