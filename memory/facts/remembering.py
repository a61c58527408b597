"""Stating a fact: it is encoded, consolidated with what is known, and embedded."""

from collections.abc import Callable, Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from django.conf import settings
from django.contrib.auth.models import User

from memory import provenance
from memory.entities import ALIAS, Relation, known_names, with_aliases
from memory.errors import Conflict, InvalidInput, NotFound
from memory.facts.consolidation import consolidate, find_fact
from memory.facts.encoding import encode, join_labels
from memory.models import Entity, Fact, FactType, Memory, Message
from memory.models.facts import get_memory, writing
from memory.recall.embeddings import embed_fact, keep_vector
from memory.recall.neighbours import nearest_facts
from memory.text import is_chinese

Guard = Callable[[], AbstractContextManager[Any]]


@dataclass(frozen=True)
class CloseFact:
    fact: Fact
    similarity: float


def remember(
    *,
    user: User,
    text: str = "",
    source: Message | None = None,
    supersedes: Fact | Iterable[Fact] | None = None,
    at: datetime | None = None,
    guard: Guard = nullcontext,
    **details: Any,
) -> Fact:
    """Keep a private fact, or reinforce the one that it repeats. `details` are the fields that `encode` takes.

    It holds from `at`, or else from when its source was said, or else from now. `guard` encloses only the write,
    so that a caller's transaction need not stay open while the embedder works.
    """
    if source and source.user_id != user.pk:
        raise NotFound("The source message is not one of this user's.")
    new = encode(text, at=at or (source.created_at if source else None), **details)
    superseded = [supersedes] if isinstance(supersedes, Fact) else list(supersedes or ())
    return store(get_memory(user=user), new, source=source, supersedes=superseded, guard=guard)


def remember_for_team(*, team: str, text: str = "", supersedes: Iterable[Fact] = (), **details: Any) -> Fact:
    """Keep a fact for all users of a crew. This is for operators, which is why it takes no source message."""
    return store(get_memory(team=team), encode(text, **details), supersedes=list(supersedes))


def merge_entities(*, kept: Entity, other: Entity) -> Fact:
    """Make two entities one, by a fact that says so. Retiring or forgetting it parts them again."""
    if kept.memory_id != other.memory_id:
        raise InvalidInput("Only entities of one memory can be merged.")
    if other.pk in with_aliases([kept.pk]):
        raise Conflict(f"{kept} and {other} are one entity already.")
    predicate = "又叫" if is_chinese(kept.name + other.name) else ALIAS
    return store(kept.memory, encode("", type=FactType.ENTITY, relations=[Relation(kept.name, predicate, other.name)]))


def store(
    memory: Memory,
    new: Fact,
    *,
    source: Message | None = None,
    supersedes: Sequence[Fact] = (),
    distinct: bool = False,
    guard: Guard = nullcontext,
) -> Fact:
    new.entities = join_labels(new.entities, known_names(memory, new.text))
    # Embedding is slow, so it comes before the lock.
    embedding = embed_fact(new)
    with guard(), writing(memory):
        superseded = [find_fact(memory, fact.pk) for fact in supersedes]
        fact = consolidate(memory, new, source=source, supersedes=superseded, distinct=distinct)
        if fact is new:
            keep_vector(memory, embedding)
    provenance.seen([provenance.fact(fact.pk)])
    return fact


def close_facts(*, user: User, text: str, threshold: float | None = None, limit: int = 5) -> list[CloseFact]:
    """The user's active facts that a new statement may repeat or contradict, closest first.

    Similarity is the cosine of the vectors. Where there are none it is the share of words in common, and a lower
    share is enough, because one changed word is a large part of a short sentence.
    """
    threshold = settings.CREWKEEP_CONSOLIDATION_SIMILARITY if threshold is None else threshold
    return [CloseFact(*pair) for pair in nearest_facts(user=user, text=text, threshold=threshold, limit=limit)]
