"""Bytes to blocks to clauses."""

import io
import json
import re
from pathlib import PurePath

from memory.errors import InvalidInput
from memory.knowledge.parsing.documents import ParsedClause, ParsedDocument

__all__ = ["SUFFIXES", "ParsedClause", "ParsedDocument", "parse"]

SUFFIXES = frozenset({".pdf", ".docx", ".md", ".txt", ".jsonl"})
_LABEL = re.compile(r"第[零一二三四五六七八九十百千\d]+条(?:之.)?(?=\s)|(?:Article|Section) \d+|\d+(?:\.\d+)+")


def parse(data: bytes, filename: str) -> list[ParsedDocument]:
    suffix = PurePath(filename).suffix.lower()
    if suffix not in SUFFIXES:
        raise InvalidInput(f"{suffix} files are not supported.")
    if not data.strip():
        raise InvalidInput("The file is empty.")
    if suffix == ".jsonl":
        named: dict[str, list[ParsedClause]] = {}
        for row in map(json.loads, filter(bytes.strip, data.splitlines())):
            named.setdefault(row["document"], []).append(ParsedClause(row["clause"], (), None, row["text"]))
        return [ParsedDocument(name, "", tuple(clauses)) for name, clauses in named.items()]
    lines = [line.strip() for line in _text(data, suffix).splitlines() if line.strip()]
    found: list[tuple[str, tuple[str, ...], list[str]]] = [("Preamble", (), [])]
    path: tuple[str, ...] = ()
    for line in lines[1:]:
        if match := _LABEL.match(line):
            found.append((match[0], path, [line]))
        elif line.startswith("#"):
            path = (line.lstrip("# "),)
            found.append((path[0], (), []))
        else:
            found[-1][2].append(line)
    clauses = tuple(ParsedClause(label, path, None, "\n".join(text)) for label, path, text in found if text)
    return [ParsedDocument(None, lines[0].lstrip("# "), clauses)]


def _text(data: bytes, suffix: str) -> str:
    if suffix == ".docx":
        import docx

        return "\n".join(paragraph.text for paragraph in docx.Document(io.BytesIO(data)).paragraphs)
    if suffix == ".pdf":
        import pypdfium2

        return "\n".join(page.get_textpage().get_text_range() for page in pypdfium2.PdfDocument(data))
    return data.decode(errors="replace")
