"""A fact as it is shown and exported. These names are a public format."""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from memory.facts.relations import Relation, relations_of
from memory.models import Fact


@dataclass(frozen=True)
class Stated:
    at: datetime
    session: str | None
    message: UUID | None


@dataclass(frozen=True)
class Description:
    id: UUID
    kind: str
    text: str
    key: str
    scope: str
    type: str
    categories: list[str]
    entities: list[str]
    entity_type: str
    relations: list[Relation]
    about: str
    is_past: bool
    quote: str
    importance: float
    pinned: bool
    state: str
    # As in a recall: when it began to hold.
    created_at: datetime
    valid_from: datetime
    valid_until: datetime | None
    superseded_by: UUID | None
    expires_at: datetime | None
    retired_at: datetime | None
    retired_as: str
    merged_into: UUID | None
    source_id: str | None
    mentions: list[Stated]


def describe(fact: Fact) -> Description:
    """For many facts, prefetch `mentions__conversation` first."""
    same = ("id", "text", "key", "scope", "type", "categories", "entities", "entity_type", "importance", "pinned")
    readings = ("about", "is_past", "quote")
    life = ("state", "valid_from", "valid_until", "expires_at", "retired_at", "retired_as")
    return Description(
        **{name: getattr(fact, name) for name in (*same, *readings, *life)},
        relations=relations_of(fact),
        kind="fact",
        created_at=fact.valid_from,
        superseded_by=fact.superseded_by_id,
        merged_into=fact.merged_into_id,
        source_id=fact.source_id or None,
        mentions=[
            Stated(mention.at, mention.conversation.session if mention.conversation else None, mention.event_id)
            for mention in fact.mentions.all()
        ],
    )
