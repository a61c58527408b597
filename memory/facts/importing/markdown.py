"""Reads Markdown: each paragraph or list item is a fact, and a heading that starts with / is their scope."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from django.utils import timezone
from markdown_it import MarkdownIt
from markdown_it.token import Token

from memory.errors import InvalidInput
from memory.facts.exporting import DETAILS_MARK
from memory.facts.importing.records import Entry, read_entry
from memory.jsonl import Line

FRONT_MATTER = re.compile(r"\A---\r?\n.*?\n---(?=\r?\n)", re.DOTALL)


@dataclass
class Item:
    line: int
    row: dict[str, Any]
    is_struck: bool = False
    details: str = ""


def read_markdown(text: str) -> Iterator[Entry]:
    for item in _items(FRONT_MATTER.sub(lambda header: "\n" * header[0].count("\n"), text)):
        place = f"line {item.line}"
        try:
            row = item.row | (Line(item.line, item.details).parse() if item.details else {})
        except InvalidInput:
            yield Entry(place, error="The crewkeep comment after it is damaged. Mend or remove the comment.")
            continue
        if item.is_struck and row.get("state", "active") == "active":
            row["retired_at"] = timezone.now().isoformat()
        yield read_entry(place, row) if row["text"] else Entry(place, error="Tables and code are not read. Use a list.")


def _items(text: str) -> list[Item]:
    items: list[Item] = []
    scope = "/"
    tokens = MarkdownIt().enable(["strikethrough", "table"]).parse(text)
    for opening, token in pairwise([Token("start", "", 0), *tokens]):
        line = token.map[0] + 1 if token.map else 0
        if opening.type == "heading_open":
            scope = heading if (heading := _plain(token)).startswith("/") else "/"
        elif opening.type == "paragraph_open" and _plain(token):
            is_struck = token.content.startswith("~~") and token.content.endswith("~~")
            items.append(Item(line, {"text": _plain(token), "scope": scope}, is_struck))
        elif token.type == "html_block" and items and (comment := token.content.strip()).startswith(DETAILS_MARK):
            items[-1].details = comment.removeprefix(DETAILS_MARK).removesuffix("-->")
        elif token.type in ("table_open", "fence", "code_block"):
            items.append(Item(line, {"text": ""}))
    return items


def _plain(inline: Token) -> str:
    pieces = ("\n" if child.type.endswith("break") else child.content for child in inline.children or ())
    return "".join(pieces).strip()
