"""Writes a memory out whole: every version of every fact, and the core blocks.

`Description` is a fact as it is shown and exported. Its field names are a public format.
"""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, is_dataclass
from datetime import datetime
from itertools import groupby
from typing import Any
from uuid import UUID

from django.contrib.auth.models import User

from memory.blocks import read_blocks
from memory.entities import Relation, relations_of
from memory.models import Fact
from memory.models.facts import get_memory

FORMAT_VERSION = 1
# In Markdown, what people need not read stands in a comment after each item, so that nothing is lost on the way back.
DETAILS_MARK = "<!-- crewkeep "
BLOCKS_HEADING = "Core blocks"
_MARKUP = re.compile(r"[\\`*_\[\]<>&~|#!]|^[-+=]|(?<=\d)[.)](?= |$)", re.MULTILINE)

Row = dict[str, Any]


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


def export_rows(*, user: User | None = None, team: str = "") -> Iterator[Row]:
    """Plain JSON values: the blocks, then the facts by scope and time."""
    for block in read_blocks(user=user) if user else ():
        yield {"format": FORMAT_VERSION, "kind": "block", "label": block.label, "text": block.text}
    facts = get_memory(user=user, team=team).facts.order_by("scope", "valid_from", "created_at")
    for fact in facts.prefetch_related("mentions__conversation").iterator(500):
        yield {"format": FORMAT_VERSION, **json.loads(json.dumps(describe(fact), default=_plain))}


def as_json_lines(rows: Iterable[Row]) -> Iterator[str]:
    return (json.dumps(row, ensure_ascii=False) for row in rows)


def as_markdown(rows: Iterable[Row]) -> Iterator[str]:
    """A heading for each scope and an item for each fact. What no longer holds is struck through."""
    yield "# Memory"
    for heading, section in groupby(rows, lambda row: row.get("scope", BLOCKS_HEADING)):
        yield f"\n## {_escape(heading)}\n"
        for row in section:
            text = _escape(row["text"]).replace("\n", "\n  ")
            yield f"- {text}" if row.get("state", "active") in ("active", "future") else f"- ~~{text}~~"
            details = {name: value for name, value in row.items() if name != "text" and value not in (None, "", [])}
            yield f"  {DETAILS_MARK}{_in_comment(details)} -->"


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat().replace("+00:00", "Z")
    return vars(value) if is_dataclass(value) else str(value)


def _escape(text: str) -> str:
    """Markdown drops blank lines and the space around a line, so those are written as character references."""
    escaped = _MARKUP.sub(r"\\\g<0>", text)
    return re.sub(r"\s*[\n\r]\s+|\s+\n|\r", lambda gap: "".join(f"&#{ord(space)};" for space in gap[0]), escaped)


def _in_comment(details: Row) -> str:
    return json.dumps(details, ensure_ascii=False).replace(">", r"\u003e").replace("<", r"\u003c")
