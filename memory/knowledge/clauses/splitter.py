"""Splits running text into clauses, whatever format it came from.

Each stage takes the blocks and gives them back better understood: which begin with a number, which of those open a
clause, and which are headings. The outline then puts every block into one section, and a section with text is a clause.
"""

import re
from itertools import groupby

from memory.knowledge.clauses.contents import drop_contents
from memory.knowledge.clauses.headings import guess_headings, infer_headings, join_captions
from memory.knowledge.clauses.outline import Section, build_outline
from memory.knowledge.clauses.sequences import add_markers, drop_lists, drop_references
from memory.knowledge.clauses.titles import mark_instruments, take_title
from memory.knowledge.prose import close_up
from memory.knowledge.readers.documents import ParsedClause, ParsedDocument, RunningText, TextBlock
from memory.knowledge.readers.limits import check_lines
from memory.text import is_chinese

_RUN_IN_TITLE = re.compile(r"(?:[A-Z][\w’'-]*[,;]? (?:(?:of|and|or|to|for|the|on|in|&) )*){0,6}[A-Z][\w’'-]*(?=\. )")


def split(text: RunningText) -> ParsedDocument:
    blocks = text.blocks
    check_lines(len(blocks))
    for stage in (add_markers, drop_contents, infer_headings, join_captions, drop_references, mark_instruments):
        blocks = stage(blocks)
    title, blocks = take_title(blocks)
    front, sections = build_outline(drop_lists(guess_headings(blocks)))
    headings = {section: _heading(section.head) for section in sections}
    clauses = [_clause(section, headings) for section in sections if _has_text(section)]
    opening = _preamble(front) if sections else _unstructured(front, title)
    return ParsedDocument(
        None, title or text.stated_title, (*opening, *clauses), tuple(text.warnings), tuple(text.scans)
    )


def _has_text(section: Section) -> bool:
    """A bare heading above other sections lives on in their paths."""
    return bool(section.body) or not section.has_children or not section.head.is_titled


def _clause(section: Section, headings: dict[Section, str]) -> ParsedClause:
    head = section.head
    label = head.marker.label if head.marker else headings[section]
    path = tuple(headings[parent] for parent in section.parents)
    return _clause_of([head, *section.body], label, path)


def _heading(block: TextBlock) -> str:
    if block.marker is None:
        return close_up(block.text.replace("\t", " "))
    if block.is_titled:
        caption = close_up(block.marker.rest.replace("\t", " "))
    else:
        run_in = _RUN_IN_TITLE.match(block.marker.rest[:100])
        caption = run_in[0] if run_in else ""
    space = "" if block.marker.label.endswith(("、", "）")) else " "
    if block.marker.label.isalnum() and block.marker.separator.startswith("."):
        space = ". "
    return f"{block.marker.label}{space}{caption}".strip()


def _preamble(blocks: list[TextBlock]) -> list[ParsedClause]:
    return [_clause_of(blocks, "前言" if is_chinese(_text(blocks)) else "Preamble")] if blocks else []


def _unstructured(blocks: list[TextBlock], title: str) -> list[ParsedClause]:
    """With no numbers and no headings, a page is the best that can be cited."""
    pages = [(page, list(group)) for page, group in groupby(blocks, key=lambda block: block.page)]
    if len(pages) == 1:
        return [_clause_of(blocks, title or ("正文" if is_chinese(_text(blocks)) else "Text"))]
    return [_clause_of(group, f"第{page}页" if is_chinese(_text(group)) else f"Page {page}") for page, group in pages]


def _clause_of(blocks: list[TextBlock], label: str, path: tuple[str, ...] = ()) -> ParsedClause:
    return ParsedClause(label, path, blocks[0].page, _text(blocks), ocr=any(block.ocr for block in blocks))


def _text(blocks: list[TextBlock]) -> str:
    # One tab sets off a label. Several separate columns.
    return "\n".join(block.text.replace("\t", " ") if block.text.count("\t") == 1 else block.text for block in blocks)
