"""Finds the messages that have been overtaken: a fact that they stated has since been superseded."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime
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
    found: dict[UUID, Correction] = defaultdict(Correction)
    for batch in batches(event_ids):
        for mention in Mention.objects.filter(ended, event_id__in=batch).select_related("fact"):
            if mention.event_id is None or (latest := _replacement(mention.fact, at)) is None:
                continue
            sources = {each.event_id for each in latest.mentions.filter(at__lte=at) if each.event_id}
            # "I lived in Leeds, and now live in York" states both versions, and is right.
            if mention.event_id not in sources:
                found[mention.event_id].facts.add(latest.pk)
                found[mention.event_id].messages.update(sources)
    return dict(found)


def _replacement(stated: Fact, at: datetime) -> Fact | None:
    """The last of the facts that followed this one, unless it only carries it on or says the same again."""
    fact, seen = stated, {stated.pk}
    is_superseded = False
    while True:
        if fact.merged_into and fact.retired_at and fact.retired_at <= at:
            fact = fact.merged_into
        elif fact.superseded_by and fact.valid_until and fact.valid_until <= at:
            fact, is_superseded = fact.superseded_by, True
        else:
            break
        if fact.pk in seen:
            break
        seen.add(fact.pk)
    return fact if is_superseded and fact.fingerprint != stated.fingerprint else None
