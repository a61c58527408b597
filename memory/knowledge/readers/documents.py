"""What reading a file gives."""

from dataclasses import dataclass, field
from typing import NamedTuple

from memory.knowledge.readers.blocks import Block


@dataclass(frozen=True, slots=True)
class ParsedClause:
    label: str
    """The number as the document prints it, or the heading where there is none. Labels may repeat."""
    path: tuple[str, ...]
    """The headings above the clause, outermost first."""
    page: int | None
    text: str
    ocr: bool = False
    """Some of the text was recognised in a picture, so it may be misread."""


class Area(NamedTuple):
    """Where some text is, in shares of its page's width and height."""

    text: str
    left: float
    top: float
    right: float
    bottom: float


@dataclass(frozen=True, slots=True)
class ScannedPage:
    """What OCR found on a page of a PDF, once that was turned by so many quarters and then by so many degrees."""

    number: int
    turn: int
    skew: float
    lines: list[Area]


@dataclass(frozen=True, slots=True)
class ParsedDocument:
    name: str | None
    """Set only by a file that names its own documents."""
    title: str
    clauses: tuple[ParsedClause, ...]
    warnings: tuple[str, ...] = ()
    scans: tuple[ScannedPage, ...] = ()


@dataclass(frozen=True, slots=True)
class RunningText:
    """A document that is still to be split into clauses."""

    blocks: list[Block]
    stated_title: str = ""
    """From the file's metadata. It is used only if the text shows no title."""
    warnings: list[str] = field(default_factory=list)
    scans: list[ScannedPage] = field(default_factory=list)
