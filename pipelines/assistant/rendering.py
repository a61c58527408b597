"""Writing a report's paragraphs and tables as Markdown or Word. In both, text stays text."""

import io
import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from enum import Enum
from itertools import groupby
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_inline import StateInline
from markdown_it.token import Token

from memory.text import HAN

# Brackets are left alone, so that [1] stays readable. They make a link only before ( or :.
INLINE_MARKUP = re.compile(r"[\\`*_<|~]|&(?=#?\w+;)|(?<=\])[(:]")
BLOCK_MARKUP = re.compile(r"^(\d+(?=[.)](?:\s|$))|(?=[#>+=-]))")
NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
BOLD = re.compile(r"\*\*(?=[^\s*])([^*\n]*[^\s*])\*\*")
EDGES = re.compile(r"(\W*)(.*?)(\W*)", re.DOTALL)


class ParagraphStyle(Enum):
    TITLE = ("# ", "Title")
    HEADING = ("## ", "Heading 1")
    SUBHEADING = ("### ", "Heading 2")
    BODY = ("", "Normal")
    BULLET = ("- ", "List Bullet")
    NUMBERED = ("{number}. ", "List Number")
    QUOTE = ("> ", "Quote")

    def __init__(self, markdown: str, word: str) -> None:
        self.markdown = markdown
        self.word = word


@dataclass(frozen=True)
class Paragraph:
    style: ParagraphStyle
    text: str
    # The positions of the characters that are bold.
    bold: frozenset[int] = frozenset()

    @property
    def runs(self) -> Iterator[tuple[str, bool]]:
        for is_bold, characters in groupby(enumerate(self.text), lambda pair: pair[0] in self.bold):
            yield "".join(character for _, character in characters), is_bold


@dataclass(frozen=True)
class Table:
    head: Sequence[str]
    rows: Sequence[Sequence[str]]


Block = Paragraph | Table


def chinese_bold(parser: MarkdownIt) -> None:
    """A plugin. CommonMark wants a space after `**注意：**`, and Chinese has no spaces."""

    def rule(state: StateInline, silent: bool) -> bool:
        bold = BOLD.match(state.src, state.pos, state.posMax)
        if not bold or not HAN.search(state.src, max(state.pos - 1, 0), bold.end() + 1):
            return False
        if not silent:
            end = state.posMax
            state.push("strong_open", "strong", 1)
            state.pos, state.posMax = bold.span(1)
            state.md.inline.tokenize(state)
            state.posMax = end
            state.push("strong_close", "strong", -1)
        state.pos = bold.end()
        return True

    parser.inline.ruler.before("emphasis", "chinese_bold", rule)


def read_markdown(markdown: str) -> Iterator[Block]:
    """A model's headings, lists, tables and bold text, without its links and images."""
    lists: list[ParagraphStyle] = []
    rows: list[list[str]] = []
    tokens = MarkdownIt("commonmark", {"html": False}).enable("table").use(chinese_bold).parse(markdown)
    for before, token in zip([None, *tokens], tokens, strict=False):
        match token.type:
            case "bullet_list_open" | "ordered_list_open":
                lists.append(ParagraphStyle.BULLET if token.tag == "ul" else ParagraphStyle.NUMBERED)
            case "bullet_list_close" | "ordered_list_close":
                lists.pop()
            case "tr_open":
                rows.append([])
            case "table_close":
                yield Table(rows[0], rows[1:])
                rows = []
            case "fence" | "code_block":
                yield Paragraph(ParagraphStyle.BODY, token.content)
            case "inline" if rows:
                rows[-1].append(_paragraph(ParagraphStyle.BODY, token).text)
            case "inline":
                is_heading = before and before.type == "heading_open"
                style = lists[-1] if lists else ParagraphStyle.BODY
                yield _paragraph(ParagraphStyle.SUBHEADING if is_heading else style, token)


def to_markdown(blocks: Sequence[Block]) -> bytes:
    parts = (
        _markdown_table(block) if isinstance(block, Table) else _markdown(block, n) for block, n in _counted(blocks)
    )
    return "\n".join(part + "\n" for part in parts).encode()


def to_word(blocks: Sequence[Block]) -> bytes:
    import docx  # Slow to load, and most answers have no Word report.

    document = docx.Document()
    properties = document.core_properties
    properties.title = next(block.text for block in blocks if isinstance(block, Paragraph))
    properties.author, properties.comments = "Crewkeep", ""
    numbering = None
    for block, number in _counted(blocks):
        if isinstance(block, Table):
            _add_table(document, block)
            continue
        paragraph = document.add_paragraph(style=block.style.word)
        for text, is_bold in block.runs:
            paragraph.add_run(NOT_IN_XML.sub(" ", text)).bold = is_bold or None
        if number:
            numbering = _new_numbering(document) if number == 1 else numbering
            paragraph._p.get_or_add_pPr().get_or_add_numPr().get_or_add_numId().val = numbering
    file = io.BytesIO()
    document.save(file)
    return file.getvalue()


FORMATS: dict[str, Callable[[Sequence[Block]], bytes]] = {"md": to_markdown, "docx": to_word}


def _paragraph(style: ParagraphStyle, inline: Token) -> Paragraph:
    text, bold, depth = "", set[int](), 0
    for child in inline.children or []:
        depth += {"strong_open": 1, "strong_close": -1}.get(child.type, 0)
        piece = "\n" if child.type.endswith("break") else child.content
        bold.update(range(len(text), len(text) + len(piece)) if depth else ())
        text += piece
    return Paragraph(style, text, frozenset(bold))


def _counted(blocks: Sequence[Block]) -> Iterator[tuple[Block, int]]:
    """Each block with its place in a numbered list, or 0."""
    number = 0
    for block in blocks:
        number = number + 1 if isinstance(block, Paragraph) and block.style == ParagraphStyle.NUMBERED else 0
        yield block, number


def _new_numbering(document: Any) -> int:
    """Otherwise Word would count on from the list before."""
    definitions = document.part.numbering_part.element
    shared = definitions.num_having_numId(document.styles[ParagraphStyle.NUMBERED.word].element.pPr.numPr.numId.val)
    own = definitions.add_num(shared.abstractNumId.val)
    own.add_lvlOverride(ilvl=0).add_startOverride(1)
    return int(own.numId)


def _add_table(document: Any, table: Table) -> None:
    grid = document.add_table(rows=0, cols=len(table.head), style="Table Grid")
    for row in [table.head, *table.rows]:
        for cell, text in zip(grid.add_row().cells, row, strict=False):
            cell.paragraphs[0].add_run(NOT_IN_XML.sub(" ", text)).bold = row is table.head or None


def _markdown(paragraph: Paragraph, number: int) -> str:
    text = "".join(_bold(text) if is_bold else _escaped(text) for text, is_bold in paragraph.runs)
    lines = [BLOCK_MARKUP.sub(r"\1\\", line.strip()) for line in text.splitlines() if line.strip()]
    separator = {ParagraphStyle.BODY: "\n\n", ParagraphStyle.QUOTE: "\n>\n> "}.get(paragraph.style, " ")
    return paragraph.style.markdown.format(number=number) + separator.join(lines)


def _markdown_table(table: Table) -> str:
    rows = [[_escaped(" ".join(cell.split())) for cell in row] for row in [table.head, *table.rows]]
    rows.insert(1, ["---"] * len(table.head))
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _bold(text: str) -> str:
    """With its punctuation outside the asterisks, where every reader of Markdown takes them."""
    edges = EDGES.fullmatch(text)
    assert edges
    before, words, after = map(_escaped, edges.groups())
    return f"{before}**{words}**{after}" if words else before + after


def _escaped(text: str) -> str:
    return INLINE_MARKUP.sub(r"\\\g<0>", text)
