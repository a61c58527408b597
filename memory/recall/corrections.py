"""Finds the messages that have been overtaken: a fact that they stated has since been superseded."""

from collections import defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache, partial
from typing import cast
from uuid import UUID

from django.db.models import Q
from django.utils import timezone

from memory.batches import batches
from memory.models import Fact, Mention


@dataclass(frozen=True)
class Correction:
    """What replaced a message: the latest versions of its facts, and the messages that stated those."""

    facts: set[UUID] = field(default_factory=set)
    messages: set[UUID] = field(default_factory=set)


def find_corrections(event_ids: Iterable[UUID], *, at: datetime | None = None) -> dict[UUID, Correction]:
    """For each of these messages that is outdated, now or at the given time, what replaced it."""
    at = at or timezone.now()
    ended = Q(fact__valid_until__lte=at) | Q(fact__retired_at__lte=at)
    latest_versions, sources_of = cache(partial(_latest_version, at=at)), cache(partial(_sources, at=at))
    found: dict[UUID, Correction] = defaultdict(Correction)
    for batch in batches(event_ids):
        for mention in Mention.objects.filter(ended, event_id__in=batch).select_related("fact"):
            latest = _replacement(mention.fact, at, latest_versions)
            # "I lived in Leeds, and now live in York" states both versions, and is right.
            if latest and mention.event_id and mention.event_id not in sources_of(latest):
                found[mention.event_id].facts.add(latest.pk)
                found[mention.event_id].messages.update(sources_of(latest))
    return dict(found)


def _replacement(stated: Fact, at: datetime, latest_version: Callable[[UUID], Fact | None]) -> Fact | None:
    """The last of the facts that followed this one, unless it only carries it on or says the same again."""
    fact, seen, is_superseded = stated, set(), False
    while fact.pk not in seen:
        seen.add(fact.pk)
        if fact.retired_at and fact.retired_at <= at and fact.merged_into:
            fact = fact.merged_into
        elif fact.valid_until and fact.valid_until <= at and fact.superseded_by_id:
            # Straight to the end of its own history, however long that is, and only then to another's.
            last = latest_version(fact.lineage)
            fact, is_superseded = last if last and last != fact else cast(Fact, fact.superseded_by), True
    return fact if is_superseded and fact.fingerprint != stated.fingerprint else None


def _latest_version(lineage: UUID, *, at: datetime) -> Fact | None:
    return Fact.objects.filter(lineage=lineage, valid_from__lte=at).oldest_first().last()


def _sources(fact: Fact, *, at: datetime) -> set[UUID]:
    return {event_id for event_id in fact.mentions.filter(at__lte=at).values_list("event_id", flat=True) if event_id}
