"""JSON Lines of clauses that are already split. Labels and text stay as they are written."""

import math
from collections import defaultdict
from typing import Any

from memory.errors import InvalidInput
from memory.jsonl import JsonLine, split_lines
from memory.knowledge.prose import normalize_name
from memory.knowledge.readers.documents import ParsedClause, ParsedDocument
from memory.text import storable

_LAST_PAGE = 1_000_000


def read_jsonl(content: str) -> list[ParsedDocument]:
    documents: dict[str, list[ParsedClause]] = defaultdict(list)
    for line in split_lines(content):
        row = line.parse()
        name, label, text = (_text(row, key, line) for key in ("document", "clause", "text"))
        if not name.strip():
            raise InvalidInput(f'Line {line.number} has an empty "document". Give it the name of its document.')
        # Two spellings of one name would become two versions, and only the last would be in force.
        documents[normalize_name(name)].append(ParsedClause(label, _path(row, line), _page(row, line), text))
    return [ParsedDocument(name, "", tuple(clauses)) for name, clauses in documents.items()]


def _text(row: dict[str, Any], key: str, line: JsonLine) -> str:
    value = row.get(key)
    if value is None:
        raise InvalidInput(f'Line {line.number} has no "{key}". Each line needs "document", "clause" and "text".')
    # A fraction is refused, because 4.10 would be read as 4.1.
    if type(value) not in (str, int):
        raise InvalidInput(f'Line {line.number}: "{key}" must be text, in quotation marks.')
    return storable(str(value))


def _path(row: dict[str, Any], line: JsonLine) -> tuple[str, ...]:
    path = row.get("path") or []
    headings = [path] if isinstance(path, str) else path
    if not isinstance(headings, list) or not all(isinstance(heading, str) for heading in headings):
        raise InvalidInput(f'Line {line.number}: "path" must be a list of headings.')
    return tuple(map(storable, headings))


def _page(row: dict[str, Any], line: JsonLine) -> int | None:
    page = row.get("page")
    # Once any row has no page, pandas writes NaN for it and 7.0 for the others.
    if page is None or (isinstance(page, float) and math.isnan(page)):
        return None
    if type(page) not in (int, float) or not 0 <= page <= _LAST_PAGE or page % 1:
        raise InvalidInput(f'Line {line.number}: "page" must be a page number, without quotation marks.')
    return int(page)
