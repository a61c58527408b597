"""Keeps memory small: merges duplicates, retires what has expired or lies unused, and condenses related facts.

1. It works on one memory at a time, so it cannot mix users.
2. It deletes nothing and records each retirement, so it can be undone.
3. It leaves pinned facts alone, and any fact that changed after the plan was made.
"""

from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Exists, OuterRef, Q
from django.utils import timezone
from more_itertools import chunked

from memory.entities import dropping_unused_names
from memory.errors import Conflict, CrewkeepError, InvalidInput, NotFound
from memory.facts.consolidation import absorb, add, change, mention
from memory.facts.editing import survivor_first
from memory.facts.encoding import encode, join_labels
from memory.models import Distillation, DistilledFact, Fact, Memory, Retirement
from memory.models.facts import writing
from memory.recall.embeddings import queue_memory
from memory.recall.neighbours import related_groups
from memory.search.wording import gist

# Given related facts, it returns one statement that keeps all they say, or None to leave them as they are.
Condense = Callable[[Sequence[Fact]], str | None]

ABSORBED = ("categories", "entities", "entity_type", "relations", "importance")


@dataclass(frozen=True)
class DistillationStep:
    reason: Retirement
    facts: list[Fact]
    # The duplicate that stays, or the condensed fact, which is not saved yet.
    into: Fact | None = None


@dataclass(frozen=True)
class PlannedChange:
    owner: str
    action: str
    ids: list[UUID]
    texts: list[str]
    into: str | None


@dataclass
class DistillationReport:
    """The counts are of retired facts. `id` is what `undo` takes, and is None if nothing was changed."""

    id: int | None = None
    dry_run: bool = False
    merged: int = 0
    expired: int = 0
    unused: int = 0
    condensed: int = 0
    changes: list[PlannedChange] = field(default_factory=list)
    errors: list[str] = field(default_factory=list)

    def add(self, memory: Memory, step: DistillationStep) -> None:
        action, into = step.reason.value, step.into.text if step.into else None
        setattr(self, action, getattr(self, action) + len(step.facts))
        ids, texts = [fact.pk for fact in step.facts], [fact.text for fact in step.facts]
        self.changes.append(PlannedChange(str(memory), action, ids, texts, into))


@dataclass(frozen=True)
class Undone:
    restored: int
    # Facts that stay retired, because they or what replaced them have changed since.
    skipped: int


def distill(*, user: User | None = None, dry_run: bool = False, condense: Condense | None = None) -> DistillationReport:
    """Distil one user's memory, or everybody's."""
    report = DistillationReport(dry_run=dry_run)
    memories = Memory.objects.filter(Exists(Fact.objects.filter(memory=OuterRef("pk")))).select_related("user")
    for memory in memories.filter(user=user) if user else memories.order_by("user", "team"):
        steps = []
        try:
            # A model that has failed once is not asked again for every user.
            for step in _plan(memory, condense=None if report.errors else condense):
                steps.append(step)
        except CrewkeepError as error:
            report.errors.append(f"Facts were not condensed: {error}")
        with suppress(NotFound):  # Its user was erased meanwhile.
            for step in steps if dry_run else _apply(memory, steps, report):
                report.add(memory, step)
    return report


def undo(*, distillation_id: int | None = None) -> Undone:
    """Reverse a distillation, by default the latest that has not been undone."""
    chosen = Distillation.objects.filter(Q(undone_at=None) if distillation_id is None else Q(pk=distillation_id))
    distillation = chosen.order_by("pk").last()
    if distillation is None:
        raise NotFound(f"There is no {'such ' if distillation_id else ''}distillation to undo.")
    if distillation.undone_at:
        raise Conflict(f"Distillation {distillation.pk} has already been undone.")
    total, restored = distillation.retirements.count(), 0
    for memory in Memory.objects.filter(facts__distillations__distillation=distillation).distinct():
        with writing(memory):
            restored += _undo(memory, distillation)
    distillation.undone_at = timezone.now()
    distillation.save()
    return Undone(restored, skipped=total - restored)


def _plan(memory: Memory, *, condense: Condense | None = None) -> Iterator[DistillationStep]:
    """What distillation would do. No fact is in two steps."""
    now = timezone.now()
    alike = defaultdict(list)
    candidates = memory.facts.filter(pinned=False, retired_at=None, valid_until=None, valid_from__lte=now)
    for fact in candidates.oldest_first():
        if not fact.holds_at(now):
            yield DistillationStep(Retirement.EXPIRED, [fact])
        else:
            alike[fact.scope, fact.expires_at, gist(fact.text)].append(fact)
    rest = []
    for survivor, *others in map(survivor_first, alike.values()):
        # Two keys are two facts, however alike they read today.
        if duplicates := [fact for fact in others if not fact.key]:
            yield DistillationStep(Retirement.MERGED, duplicates, survivor)
            continue
        yield from (DistillationStep(Retirement.UNUSED, [fact]) for fact in (survivor, *others) if _is_unused(fact))
        # Each of these ends on its own, or would lose its meaning among others.
        stands_alone = survivor.key or survivor.expires_at or survivor.relations or survivor.is_past
        if not stands_alone and not _is_unused(survivor):
            rest.append(survivor)
    # Team memory is written by operators alone.
    if condense and memory.user:
        for group in related_groups(memory.user, rest):
            if condensed := _condensed(group, condense(group)):
                yield DistillationStep(Retirement.CONDENSED, group, condensed)


def _apply(memory: Memory, steps: Sequence[DistillationStep], report: DistillationReport) -> list[DistillationStep]:
    """Take the steps that still fit, and return them."""
    taken = []
    for batch in chunked(steps, 100):
        with writing(memory):
            for step in filter(_is_unchanged, batch):
                report.id = report.id or Distillation.objects.create().pk
                _take(memory, step, report.id)
                taken.append(step)
    if any(step.reason == Retirement.CONDENSED for step in taken):
        queue_memory(memory)
    return taken


def _is_unused(fact: Fact) -> bool:
    used_at = max(fact.created_at, fact.stated_at, fact.recalled_at or fact.created_at)
    is_idle = timezone.now() - used_at > timedelta(days=settings.CREWKEEP_DISTILL_UNUSED_DAYS)
    return is_idle and fact.importance < settings.CREWKEEP_DISTILL_IMPORTANCE


def _condensed(group: Sequence[Fact], text: str | None) -> Fact | None:
    try:
        return encode(
            text or "",
            scope=group[0].scope,
            type=group[0].type,
            categories=join_labels(*(fact.categories for fact in group)),
            entities=join_labels(*(fact.entities for fact in group)),
            about=group[0].about if len({fact.about for fact in group}) == 1 else "",
            importance=max(fact.importance for fact in group),
        )
    except InvalidInput:
        return None  # Empty, overlong or a secret: the sources serve better.


def _is_unchanged(step: DistillationStep) -> bool:
    facts = [*step.facts, step.into] if step.into and step.reason == Retirement.MERGED else step.facts
    stored = Fact.objects.filter(pk__in=[fact.pk for fact in facts]).values_list("pk", "revision")
    return set(stored) == {(fact.pk, fact.revision) for fact in facts}


def _take(memory: Memory, step: DistillationStep, distillation_id: int) -> None:
    now, into, before = timezone.now(), step.into, {}
    if into and step.reason == Retirement.CONDENSED:
        into.valid_from = into.stated_at = now
        add(memory, into)
        mention(memory, into, at=now, source=None, made_from=step.facts)
    elif into:
        before = {name: getattr(into, name) for name in ABSORBED}
        for duplicate in step.facts:
            absorb(memory, into, duplicate)
    for fact in step.facts:
        change(memory, fact, retired_at=now, retired_as=step.reason, merged_into=into)
        DistilledFact.objects.create(
            distillation_id=distillation_id,
            fact=fact,
            reason=step.reason,
            into=into,
            into_before=before,
            retired_at=now,
        )


def _undo(memory: Memory, distillation: Distillation) -> int:
    restored = 0
    condensed = set()
    for record in list(distillation.retirements.filter(fact__memory=memory).select_related("fact", "into")):
        into = record.into
        # Bringing back the sources of a fact that was since corrected would bring back what was wrong.
        if record.fact.retired_at != record.retired_at or (into and (into.state != "active" or into.pinned)):
            continue
        change(memory, record.fact, retired_at=None, retired_as="", merged_into=None)
        restored += 1
        if into and record.reason == Retirement.CONDENSED:
            condensed.add(into.pk)
        elif into:
            change(memory, into, **record.into_before)
    with dropping_unused_names(condensed):
        memory.facts.filter(pk__in=condensed).delete()
    return restored
