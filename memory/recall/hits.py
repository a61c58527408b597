"""What SQL and the archive say about the ranked rows. An index only proposes ids.

`read_hits` reads the rows that still exist and are this user's. `find_corrections` tells which messages are outdated,
because a fact that they stated has since been superseded. `follow_relations` adds facts that name the same entities.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import fields, replace
from datetime import datetime
from functools import cache, partial
from typing import Any, cast
from uuid import UUID

from django.contrib.auth.models import User
from django.db.models import Q
from django.utils import timezone
from more_itertools import chunked

from memory import provenance
from memory.archived import STORAGE, archive
from memory.database import BATCH_SIZE
from memory.entities import EntityLink, with_aliases
from memory.models import Fact, Mention, Message, Summary
from memory.models.chats import message_sources
from memory.outages import mark_down
from memory.recall.index import Address, Filters, labels_of
from memory.recall.ranking import DIGITS, Ranked
from memory.recall.recollections import SUMMARY_PREFIX, Correction, Kind, Recollection, ScoreParts
from memory.search.tokens import is_word_pair, tokenize
from memory.storage import StorageError

RELATION_STEPS = 2
# How many of the best facts, the seeds, are followed at each step, and how well all but the very best must match.
SEEDS = 5
MIN_CONFIDENCE = 0.25
# An entity may be in thousands of facts. The latest are read.
MAX_CANDIDATES = 200
MAX_ADDED = 4
# A fact's share of the score of the one that led to it: for the link alone, and if it also holds a term of the query.
LINK, LINK_AND_TERM = 0.6, 0.95
NO_PARTS = ScoreParts(**{part.name: 0.0 for part in fields(ScoreParts)})

# Each row's address and its fields for a Recollection, with its names for `memory.provenance` under `sources`.
Found = Iterator[tuple[Address, dict[str, Any]]]


def read_hits(ranked: Sequence[Ranked], *, user: User, team: str) -> dict[Address, Recollection]:
    """Those that can be read, in the same order.

    Owners are checked in Python. In a query, SQLite would prefer the user's index to the primary key, and walk all of
    a heavy user's rows.
    """
    found: dict[Address, dict[str, Any]] = {}
    addresses = [hit.address for hit in ranked]
    for kind, read in {Kind.FACT: _facts, Kind.MESSAGE: _messages, Kind.SUMMARY: _summaries}.items():
        ids = [address.id for address in addresses if address.kind is kind and not address.segment]
        if ids:
            found.update(read(ids, user, team))
    archived = [address for address in addresses if address.segment]
    if archived:
        found.update(_archived(archived, user))
    provenance.seen([source for fields in found.values() for source in fields.pop("sources")])
    return {
        hit.address: Recollection(
            kind=hit.kind,
            score=hit.score,
            confidence=hit.confidence,
            parts=hit.parts,
            outdated=hit.outdated,
            **found[hit.address],
        )
        for hit in ranked
        if hit.address in found
    }


def _facts(ids: list[Any], user: User, team: str) -> Found:
    columns = ("text", "valid_from", "source_id", "scope", "key", "type", "categories", "importance")
    for row in Fact.objects.filter(pk__in=ids).values("id", "user", "memory__team", *columns):
        owner = row.pop("user"), row.pop("memory__team")
        if owner in ((user.pk, ""), (None, team)):
            fields = {
                "id": str(row["id"]),
                "created_at": row.pop("valid_from"),
                "source_id": row["source_id"] or None,
                "categories": tuple(row["categories"]),
                "is_team": owner[0] is None,
                "sources": [provenance.fact(row["id"])],
            }
            yield Address(Kind.FACT, row["id"], 0), row | fields


def _messages(ids: list[Any], user: User, team: str) -> Found:
    columns = ("event_id", "content", "created_at", "source_id", "conversation__session", "name", "role", "run_id")
    for row in Message.objects.filter(event_id__in=ids).values_list("user", "is_withheld", *columns, named=True):
        if row.user == user.pk and not row.is_withheld:
            yield Address(Kind.MESSAGE, row.event_id, 0), _message(row, session=row.conversation__session)


def _archived(addresses: list[Address], user: User) -> Found:
    segments, ids = {each.segment for each in addresses}, {cast(UUID, each.id) for each in addresses}
    try:
        for segment, placed in archive.messages(user.pk, segments, only=ids):
            for _, message in placed:
                address = Address(Kind.MESSAGE, message.event_id, segment)
                yield address, _message(message, session=message.conversation.session)
    except StorageError as error:
        mark_down(STORAGE, f"Recalling without archived messages. {error}")


def _message(row: Any, *, session: str) -> dict[str, Any]:
    return {
        "id": str(row.event_id),
        "source_id": row.source_id or None,
        "text": row.content,
        "created_at": row.created_at,
        "session": session,
        "speaker": row.name or row.role,
        "role": row.role,
        "sources": message_sources(row.event_id, role=row.role, run_id=row.run_id),
    }


def _summaries(ids: list[Any], user: User, team: str) -> Found:
    columns = ("pk", "user", "text", "created_at", "conversation", "conversation__session")
    for pk, owner, text, created_at, conversation, session in Summary.objects.filter(pk__in=ids).values_list(*columns):
        if owner == user.pk:
            fields = {"id": f"{SUMMARY_PREFIX}{pk}", "text": text, "created_at": created_at, "session": session}
            yield Address(Kind.SUMMARY, pk, 0), fields | {"sources": [provenance.summary(conversation, created_at)]}


def find_corrections(event_ids: Iterable[UUID], *, at: datetime | None = None) -> dict[UUID, Correction]:
    """For each of these messages that is outdated, now or at the given time, what replaced it."""
    at = at or timezone.now()
    ended = Q(fact__valid_until__lte=at) | Q(fact__retired_at__lte=at)
    latest_versions = cache(partial(_latest_version, at=at))
    sources_of = cache(partial(_sources, at=at))
    found: dict[UUID, Correction] = defaultdict(Correction)
    for batch in chunked(event_ids, BATCH_SIZE):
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
            fact = last if last and last != fact else cast(Fact, fact.superseded_by)
            is_superseded = True
    return fact if is_superseded and fact.fingerprint != stated.fingerprint else None


def _latest_version(lineage: UUID, *, at: datetime) -> Fact | None:
    return Fact.objects.filter(lineage=lineage, valid_from__lte=at).oldest_first().last()


def _sources(fact: Fact, *, at: datetime) -> set[UUID]:
    return {event_id for event_id in fact.mentions.filter(at__lte=at).values_list("event_id", flat=True) if event_id}


def follow_relations(
    ranked: list[Ranked], *, query: str, as_of: datetime | None, filters: Filters, limit: int
) -> list[Ranked]:
    """The ranking, with the facts that share an entity with its best facts raised or added.

    "Who manages the project that I work on?" matches "I work on Apollo". The answer, "Tom manages Apollo", may match
    it less than a dozen other facts do, but it names the same entity.
    """
    facts = [hit for hit in ranked if hit.kind is Kind.FACT]
    seeds = facts[:1] + [hit for hit in facts[1:] if hit.confidence >= MIN_CONFIDENCE]
    if not seeds:
        return ranked
    hits = {(hit.kind, hit.pk): hit for hit in ranked}
    for _ in range(RELATION_STEPS):
        raised: list[Ranked] = []
        for pk, score, seed in _one_step(seeds[:SEEDS], query, as_of, filters):
            hit = hits.get((Kind.FACT, pk)) or Ranked(Kind.FACT, pk, 0.0, seed.confidence * LINK, NO_PARTS)
            if score > hit.score and len(raised) < MAX_ADDED:
                parts = replace(hit.parts, relation=round(hit.parts.relation + score - hit.score, DIGITS))
                hits[Kind.FACT, pk] = replace(hit, score=score, parts=parts)
                raised.append(hits[Kind.FACT, pk])
        seeds = raised
    return sorted(hits.values(), key=lambda hit: -hit.score)[:limit]


def _one_step(
    seeds: list[Ranked], query: str, as_of: datetime | None, filters: Filters
) -> list[tuple[Any, float, Ranked]]:
    """Each fact that shares an entity with a seed, with its score and that seed. The best come first."""
    leads = _seeds_by_entity(seeds, as_of)
    if not leads:
        return []
    links = EntityLink.objects.filter(entity__in=leads, fact__in=Fact.objects.active(as_of).filter(named__in=leads))
    asked = _terms(query)
    found = []
    for link in links.select_related("fact", "entity").order_by("-fact__stated_at")[:MAX_CANDIDATES]:
        fact = link.fact
        seed = next((seed for seed in leads[link.entity_id] if seed.pk != fact.pk), None)
        if seed and not fact.is_alias and _passes(fact, filters):
            answered = asked & (_terms(fact.text) - _terms(link.entity.name))
            found.append((fact.pk, round(seed.score * (LINK_AND_TERM if answered else LINK), DIGITS), seed))
    return sorted(found, key=lambda each: -each[1])


def _seeds_by_entity(seeds: list[Ranked], as_of: datetime | None) -> dict[int, list[Ranked]]:
    """For each entity that the seeds name, under each of its names, those seeds in their order."""
    named: dict[object, list[int]] = defaultdict(list)
    for fact, entity in EntityLink.objects.filter(fact__in=[seed.pk for seed in seeds]).values_list("fact", "entity"):
        named[fact].append(entity)
    leads = defaultdict(list)
    for seed in seeds:
        if seed.pk in named:
            for entity in with_aliases(named[seed.pk], at=as_of):
                leads[entity].append(seed)
    return leads


def _passes(fact: Fact, filters: Filters) -> bool:
    labels = labels_of(scope=fact.scope, type=fact.type, categories=fact.categories, entities=fact.entities)
    is_too_early = filters.since and fact.stated_at < filters.since
    is_too_late = filters.until and fact.valid_from >= filters.until
    is_excluded = f"scope:{filters.exclude_scope}" in labels
    return filters.labels() <= labels and not (is_too_early or is_too_late or is_excluded)


def _terms(text: str) -> set[str]:
    return {term for term in tokenize(text) if not is_word_pair(term) and len(term) > 1}
