"""Distillation, with the model condensing related facts where one is set."""

from collections.abc import Sequence
from dataclasses import dataclass

from django.contrib.auth.models import User

from memory.facts import distillation
from memory.models import Fact
from pipelines.learning.prompts import UnusableReply, ask_for_object
from pipelines.learning.statements import Statement, follows, terms_of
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


def distill(*, user: User | None = None, dry_run: bool = False) -> distillation.DistillationReport:
    return distillation.distill(user=user, dry_run=dry_run, condense=_condense if chat.is_configured() else None)


def distill_all() -> Distilled:
    report = distill()
    return Distilled(report.id, report.merged, report.expired, report.unused, report.condensed, report.errors)


def _condense(facts: Sequence[Fact]) -> str | None:
    try:
        text = ask_for_object("condense", having={"text"}, facts=facts)["text"]
    except UnusableReply:
        return None  # One bad reply is no reason to give up on the other groups.
    return text if isinstance(text, str) and _stands_for(text, facts) else None


def _stands_for(text: str, facts: Sequence[Fact]) -> bool:
    """It has all their words, each fact's in their order, and no other. Under a denial, that would prove nothing."""
    sources = [Statement(fact.text) for fact in facts]
    if any(source.denied or source.about != Statement(text).about for source in sources):
        return False
    has_no_more = terms_of(text) <= {term for source in sources for term in terms_of(source.text)}
    return has_no_more and all(follows(source.text, text) for source in sources)
