"""Writes a memory out whole: every version of every fact, and the core blocks."""

import json
import re
from collections.abc import Iterable, Iterator
from dataclasses import is_dataclass
from datetime import datetime
from itertools import groupby
from typing import Any

from django.contrib.auth.models import User

from memory.blocks import read_blocks
from memory.facts.banks import get_bank
from memory.facts.descriptions import describe

FORMAT_VERSION = 1
# In Markdown, what people need not read stands in a comment after each item, so that nothing is lost on the way back.
DETAILS_MARK = "<!-- crewkeep "
BLOCKS_HEADING = "Core blocks"
_MARKUP = re.compile(r"[\\`*_\[\]<>&~|#!]|^[-+=]|(?<=\d)[.)](?= |$)", re.MULTILINE)

Row = dict[str, Any]


def export_rows(*, user: User | None = None, team: str = "") -> Iterator[Row]:
    """Plain JSON values: the blocks, then the facts by scope and time."""
    for block in read_blocks(user=user) if user else ():
        yield {"format": FORMAT_VERSION, "kind": "block", "label": block.label, "text": block.text}
    facts = get_bank(user=user, team=team).facts.order_by("scope", "valid_from", "created_at")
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
