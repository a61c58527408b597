"""Fits a statement into what a memory already holds. Everything here runs inside `writing(memory)`.

The versions of one fact share a lineage, a scope and a key, and follow one another in time without overlap.
A statement takes its place among them by the time at which it held, so the order of arrival does not matter.
"""

import copy
import uuid
from collections.abc import Sequence
from datetime import datetime
from typing import NamedTuple
from uuid import UUID

from django.core.exceptions import ValidationError
from django.db.models import Q

from memory import provenance
from memory.entities import index_names, join_relations, relations_of
from memory.errors import NotFound
from memory.facts.encoding import join_labels
from memory.models import Embedding, Fact, Memory, Mention, Message


class Origin(NamedTuple):
    """The fields of a mention that say where it came from. All are empty for what a person stated directly."""

    event_id: uuid.UUID | None = None
    conversation_id: int | None = None
    run_id: uuid.UUID | None = None


def consolidate(
    memory: Memory,
    new: Fact,
    *,
    source: Message | None = None,
    supersedes: Sequence[Fact] = (),
    distinct: bool = False,
    made_from: Sequence[Fact] = (),
) -> Fact:
    """Store the statement, or reinforce the fact that it repeats.

    With `distinct` it is taken exactly as given: it inherits no key, and is a new version even if the text is not new.
    `made_from` are the facts whose words it carries on.
    """
    new.memory, new.user_id = memory, memory.user_id
    if source:
        if known := _stated_by(source, new):
            return known
        new.source_id = source.source_id
    repeats = list(memory.facts.filter(scope=new.scope, fingerprint=new.fingerprint).order_by("-valid_from")[:10])
    twins = [fact for fact in repeats if fact.holds_at(new.valid_from) and _may_share_lineage(new, fact)]
    # A twin comes before a superseded fact, or the two would end up side by side with the same text.
    relatives = [fact for fact in (*twins, *supersedes, *repeats) if not distinct or fact.key in ("", new.key)]
    _join_lineage(memory, new, relatives=relatives)
    fact = _place(memory, new, distinct=distinct)
    mention(memory, fact, at=new.valid_from, source=source, made_from=made_from)
    for other in [*supersedes, *(twin for twin in twins if not twin.key)]:
        if other.lineage != fact.lineage:
            _end_the_earlier(memory, other, fact, at=new.valid_from)
    return fact


def find_fact(memory: Memory, fact_id: UUID | str) -> Fact:
    try:
        return memory.facts.get(pk=fact_id)
    except (Fact.DoesNotExist, ValidationError):
        raise NotFound(f"There is no fact with the id {str(fact_id)[:60]!r} in the memory of {memory}.") from None


def add(memory: Memory, fact: Fact) -> None:
    """Store a new fact."""
    fact.memory, fact.user_id = memory, memory.user_id
    _set_derived_fields(memory, fact)
    fact.save(force_insert=True)
    if fact.entities:
        index_names(fact)


def change(memory: Memory, fact: Fact, **fields: object) -> None:
    """Set fields of a stored fact."""
    is_renamed = fields.get("entities", fact.entities) != fact.entities
    for name, value in fields.items():
        setattr(fact, name, value)
    _set_derived_fields(memory, fact)
    derived = ["revision", "is_alias"] if "relations" in fields else ["revision"]
    fact.save(update_fields=[*fields, *derived])
    if is_renamed:
        index_names(fact)


def mention(
    memory: Memory, fact: Fact, *, at: datetime, source: Message | None, made_from: Sequence[Fact] = ()
) -> None:
    """Record one time that the fact was stated, and by which message or run."""
    author = provenance.author()
    own = Origin(source.event_id, source.conversation_id, author) if source else Origin(run_id=author)
    origins = _inherited(fact, made_from)
    if not origins or own != Origin():
        origins.append(own)
    Mention.objects.bulk_create(Mention(fact=fact, at=at, **origin._asdict()) for origin in dict.fromkeys(origins))
    if at > fact.stated_at:
        change(memory, fact, stated_at=at)


def absorb(memory: Memory, fact: Fact, repeat: Fact) -> None:
    """Give a fact the labels, relations and importance of another that says the same."""
    is_latest = repeat.stated_at >= fact.stated_at
    change(
        memory,
        fact,
        categories=join_labels(fact.categories, repeat.categories),
        entities=join_labels(fact.entities, repeat.entities),
        relations=join_relations(fact, repeat),
        entity_type=fact.entity_type or repeat.entity_type,
        importance=max(fact.importance, repeat.importance),
        pinned=fact.pinned or repeat.pinned,
        expires_at=repeat.expires_at if is_latest and repeat.expires_at else fact.expires_at,
    )


def _set_derived_fields(memory: Memory, fact: Fact) -> None:
    fact.revision = memory.revision
    fact.is_alias = any(relation.is_alias for relation in relations_of(fact))


def _inherited(fact: Fact, made_from: Sequence[Fact]) -> list[Origin]:
    """An agent's words stay that run's through any rewording. A message is a source only of the text that it gave."""
    if not made_from:
        return []
    mentions = Mention.objects.filter(Q(fact__in=made_from) | Q(fact__merged_into__in=made_from))
    origins = []
    for fingerprint, *fields in mentions.values_list("fact__fingerprint", *Origin._fields):
        origin = Origin(*fields)
        origins.append(Origin() if origin.event_id and fingerprint != fact.fingerprint else origin)
    return origins


def _stated_by(source: Message, new: Fact) -> Fact | None:
    """Learning may be retried, and the second attempt must not count as the user saying it again."""
    same = Fact.objects.filter(memory=new.memory, fingerprint=new.fingerprint, scope=new.scope)
    return same.filter(mentions__event_id=source.event_id).first()


def _may_share_lineage(new: Fact, fact: Fact) -> bool:
    return fact.scope == new.scope and (not new.key or fact.key in ("", new.key))


def _join_lineage(memory: Memory, new: Fact, *, relatives: Sequence[Fact]) -> None:
    holders = memory.facts.filter(scope=new.scope, key=new.key)[:1] if new.key else []
    relative = next((fact for fact in (*holders, *relatives) if _may_share_lineage(new, fact)), None)
    if relative is None:
        return
    new.lineage, new.key = relative.lineage, new.key or relative.key
    if new.key != relative.key:
        Fact.objects.filter(lineage=new.lineage).update(key=new.key, revision=memory.revision)


def _place(memory: Memory, new: Fact, *, distinct: bool) -> Fact:
    """Put the statement between the versions before and after it, and return the fact that now says it."""
    at = new.valid_from
    versions = Fact.objects.filter(lineage=new.lineage).oldest_first()
    before = versions.filter(valid_from__lte=at).last()
    repeated = _repeated(before, new) if before and not distinct else None
    if repeated:
        absorb(memory, repeated, new)
        return repeated
    if before and (before.valid_until is None or before.valid_until >= at):
        new.pinned |= before.pinned
        _split(memory, before, at)
    else:
        before = None  # It had ended by then.
    after = versions.filter(valid_from__gt=at).first()
    new.valid_until, new.superseded_by_id = _ending(at, before, after)
    if after and after.pk == new.superseded_by_id and after.fingerprint == new.fingerprint and _lasts(new, after):
        change(memory, after, valid_from=at)
        absorb(memory, after, new)
        fact = after
    else:
        fact = new
    if before:
        change(memory, before, valid_until=at, superseded_by_id=fact.pk)
    if fact is new:
        add(memory, new)
    return fact


def _ending(at: datetime, before: Fact | None, after: Fact | None) -> tuple[datetime | None, uuid.UUID | None]:
    """A new version ends where the one that it interrupts would have, or else where the next one begins."""
    if before and before.valid_until and before.valid_until > at:
        return before.valid_until, before.superseded_by_id
    return (after.valid_from, after.pk) if after else (None, None)


def _repeated(version: Fact, new: Fact) -> Fact | None:
    """The fact that already says this at that time: the version itself, or what it was merged into."""
    if version.fingerprint != new.fingerprint:
        return None
    fact: Fact | None = version
    while fact and not fact.holds_at(new.valid_from):
        fact = fact.merged_into
    return fact


def _lasts(fact: Fact, successor: Fact) -> bool:
    return fact.expires_at is None or fact.expires_at > successor.valid_from


def _split(memory: Memory, fact: Fact, at: datetime) -> None:
    """If something else held between two mentions of this fact, the later mentions become a version of their own."""
    later = fact.mentions.filter(at__gt=at)
    resumed = later.first()
    if resumed is None or (fact.valid_until and fact.valid_until <= resumed.at):
        return
    again = copy.copy(fact)
    again.pk, again.valid_from = uuid.uuid4(), resumed.at
    last_before = fact.mentions.filter(at__lte=at).last()
    stated_at = last_before.at if last_before else fact.valid_from
    change(memory, fact, valid_until=resumed.at, superseded_by_id=again.pk, stated_at=stated_at)
    add(memory, again)
    later.update(fact=again)
    for vector in Embedding.objects.filter(fact=fact).values("embedder", "vector"):
        Embedding.objects.create(memory=memory, fact=again, revision=memory.revision, **vector)


def _end_the_earlier(memory: Memory, other: Fact, fact: Fact, *, at: datetime) -> None:
    """A contradiction between two lineages: the one that was stated later prevails."""
    if other.stated_at <= at:
        earlier, later, end = other, fact, at
    else:
        earlier, later, end = fact, other, other.stated_at
    earlier.refresh_from_db()
    if earlier.valid_until is None or earlier.valid_until >= end:
        change(memory, earlier, valid_until=end, superseded_by_id=later.pk)
