"""What a person does to a stored fact. Each function reaches only the memory of the `user` or `team` that it names."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User
from django.utils import timezone

from memory import provenance
from memory.entities import is_named_in, known_names
from memory.errors import Conflict, InvalidInput
from memory.facts.consolidation import absorb, change, consolidate, find_fact
from memory.facts.encoding import encode, join_labels
from memory.models import Fact, Memory, Retirement
from memory.models.facts import get_memory, writing
from memory.recall.embeddings import embed_fact, keep_vector
from memory.search.wording import gist

EDITABLE = ("text", "key", "scope", "type", "categories", "entities", "entity_type", "importance", "expires_at")
# What was read from a text. A new text may say otherwise, so it starts without them.
READINGS = ("relations", "about", "is_past", "quote")


def get_fact(*, user: User | None = None, team: str = "", fact_id: UUID | str) -> Fact:
    fact = find_fact(get_memory(user=user, team=team), fact_id)
    provenance.seen([provenance.fact(fact.pk)])
    return fact


def edit(*, user: User | None = None, team: str = "", fact_id: UUID | str, **changes: Any) -> Fact:
    """Replace an active fact, from now on, with a new version that has the changes."""
    if unknown := changes.keys() - set(EDITABLE):
        raise InvalidInput(f"{', '.join(sorted(unknown))} cannot be edited. These can: {', '.join(EDITABLE)}.")
    memory = get_memory(user=user, team=team)
    old = _require(find_fact(memory, fact_id), "active")
    new = encode(**_fields(old) | changes)
    if _fields(new) == _fields(old):
        return old
    if new.fingerprint != old.fingerprint:
        dropped = [name for name in old.entities if is_named_in(name, old.text) and not is_named_in(name, new.text)]
        entities = join_labels([name for name in new.entities if name not in dropped], known_names(memory, new.text))
        new = encode(**{name: getattr(new, name) for name in (*EDITABLE, "pinned")} | {"entities": entities})
    embedding = embed_fact(new)
    with writing(memory):
        # Someone else may have edited it while the text was being embedded.
        old = _require(find_fact(memory, fact_id), "active")
        new.valid_from = new.stated_at = max(timezone.now(), new.valid_from)
        fact = consolidate(memory, new, supersedes=[old], distinct=True, made_from=[old])
        if fact is new:
            keep_vector(memory, embedding)
    return fact


def pin(*, user: User | None = None, team: str = "", fact_id: UUID | str, pinned: bool = True) -> Fact:
    with _locked(user, team, fact_id) as (memory, fact):
        change(memory, fact, pinned=pinned)
    return fact


def retire(*, user: User | None = None, team: str = "", fact_id: UUID | str) -> Fact:
    """Stop recalling a fact from now on, and keep it for `restore` and for recall as of an earlier time."""
    with _locked(user, team, fact_id) as (memory, fact):
        if not fact.retired_at:
            change(memory, _require(fact, "active", "future"), retired_at=timezone.now(), retired_as=Retirement.MANUAL)
    return fact


def restore(*, user: User | None = None, team: str = "", fact_id: UUID | str) -> Fact:
    """Make a fact hold again. One that was superseded comes back as the newest version."""
    now = timezone.now()
    # Embedding may take seconds, so it comes before the lock. A fact's text never changes.
    found = find_fact(get_memory(user=user, team=team), fact_id)
    embedding = embed_fact(found) if found.state == "superseded" else None
    with _locked(user, team, fact_id) as (memory, fact):
        expires_at = fact.expires_at if fact.expires_at and fact.expires_at > now else None
        if fact.state != "superseded":
            change(memory, fact, retired_at=None, retired_as="", merged_into=None, expires_at=expires_at)
            return fact
        new = encode(**_fields(fact) | {"expires_at": expires_at})
        restored = consolidate(memory, new, supersedes=[_latest_version(fact)], made_from=[fact])
        if restored is new and embedding:
            embedding.fact = new
            keep_vector(memory, embedding)
    return restored


def merge(
    *, user: User | None = None, team: str = "", fact_ids: Iterable[UUID | str], keep: UUID | str | None = None
) -> Fact:
    """Keep one of several facts that say the same: the one to `keep`, or else the first of `survivor_first`."""
    memory = get_memory(user=user, team=team)
    with writing(memory):
        facts = {_require(find_fact(memory, fact_id), "active") for fact_id in fact_ids}
        if len(facts) < 2:
            raise InvalidInput("Choose at least two facts to merge.")
        if sum(bool(fact.key) for fact in facts) > 1:
            raise Conflict(
                "Facts with different keys change on their own, so they cannot be merged. Retire one instead."
            )
        survivor = find_fact(memory, keep) if keep else survivor_first(facts)[0]
        if survivor not in facts:
            raise InvalidInput("The fact to keep must be one of those that are merged.")
        for other in facts - {survivor}:
            absorb(memory, survivor, other)
            change(memory, other, retired_at=timezone.now(), retired_as=Retirement.MERGED, merged_into=survivor)
            if other.key:
                _hand_key_over(memory, other, survivor)
    return survivor


def survivor_first(facts: Iterable[Fact]) -> list[Fact]:
    """A pinned fact, then one with a key, then the one that says most, and then the last stated."""

    def standing(fact: Fact) -> tuple[Any, ...]:
        return fact.pinned, bool(fact.key), len(set(gist(fact.text))), fact.stated_at, fact.created_at

    return sorted(facts, key=standing, reverse=True)


def _hand_key_over(memory: Memory, holder: Fact, survivor: Fact) -> None:
    """The next value under the key must replace the fact that now speaks for it."""
    memory.facts.filter(lineage=holder.lineage).update(key="", revision=memory.revision)
    memory.facts.filter(lineage=survivor.lineage).update(key=holder.key, scope=holder.scope, revision=memory.revision)
    survivor.key, survivor.scope = holder.key, holder.scope


@contextmanager
def _locked(user: User | None, team: str, fact_id: UUID | str) -> Iterator[tuple[Memory, Fact]]:
    memory = get_memory(user=user, team=team)
    with writing(memory):
        yield memory, find_fact(memory, fact_id)


def _require(fact: Fact, *states: str) -> Fact:
    if fact.state not in states:
        raise Conflict(f"The fact {str(fact)!r} is {fact.state}, and only an active one can be changed.")
    return fact


def _fields(fact: Fact) -> dict[str, Any]:
    return {name: getattr(fact, name) for name in (*EDITABLE, *READINGS, "pinned")}


def _latest_version(fact: Fact) -> Fact:
    seen = set()
    while fact.superseded_by and fact.state == "superseded" and fact.pk not in seen:
        seen.add(fact.pk)
        fact = fact.superseded_by
    return fact
