"""Where a fact came from, what became of it, and when it was used."""

from dataclasses import dataclass
from uuid import UUID

from django.contrib.auth.models import User
from django.db.models import Q

from memory import provenance
from memory.chats.conversations import hand_out
from memory.facts.editing import get_fact
from memory.models import Fact, Mention, Message, RecallLog
from memory.recall.search import recalls_of

RECALLS_SHOWN = 50


@dataclass(frozen=True)
class Source:
    mention: Mention
    # None if the fact was stated directly, or its message has been archived or forgotten.
    message: Message | None


@dataclass(frozen=True)
class Timeline:
    fact: Fact
    # The facts that it replaced or was replaced by, however indirectly, and itself. Oldest first.
    versions: list[Fact]
    sources: list[Source]
    recalls: list[RecallLog]


def timeline(*, user: User | None = None, team: str = "", fact_id: UUID | str) -> Timeline:
    fact = get_fact(user=user, team=team, fact_id=fact_id)
    mentions = fact.mentions.select_related("conversation")
    messages = hand_out(list(Message.objects.filter(user=user, event_id__in=mentions.values("event_id"))))
    by_event: dict[UUID | None, Message] = {message.event_id: message for message in messages}
    sources = [Source(mention, by_event.get(mention.event_id)) for mention in mentions]
    versions = _relatives(fact)
    provenance.seen(provenance.fact(each.pk) for each in versions)
    return Timeline(fact, versions, sources, list(recalls_of(fact)[:RECALLS_SHOWN]))


def _relatives(fact: Fact) -> list[Fact]:
    lineages: set[UUID] = set()
    found = {fact.lineage}
    while found:
        lineages |= found
        versions = Fact.objects.filter(lineage__in=found)
        earlier = Q(superseded_by__in=versions) | Q(merged_into__in=versions)
        later = Q(pk__in=versions.values("superseded_by")) | Q(pk__in=versions.values("merged_into"))
        linked = Fact.objects.filter(earlier | later, memory=fact.memory_id)
        found = set(linked.values_list("lineage", flat=True)) - lineages
    return list(Fact.objects.filter(lineage__in=lineages).oldest_first())
