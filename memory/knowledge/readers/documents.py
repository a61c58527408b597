"""What reading a file gives: blocks of running text for the splitter, or documents that are already in clauses."""

from dataclasses import dataclass, field
from typing import NamedTuple

from memory.knowledge.prose import MAX_HEADING, is_title
from memory.knowledge.readers.markers import Marker

TITLE = 0
"""The level of a document's own title. Levels 1 to 9 are the headings that a file declares."""
FORMATTED = 10
"""The first of the levels that are inferred from the size and weight of type."""
GUESSED = 100
"""The first of the levels that are guessed from the words alone."""


@dataclass(frozen=True, slots=True)
class TextBlock:
    """A paragraph, a heading or a table row, as one line of text."""

    text: str
    page: int | None = None
    level: int | None = None
    size: float = 0
    """Of the type, in points, where the format tells."""
    bold: bool = False
    literal: bool = False
    """A table row, footnote or line of code: it never opens a clause."""
    wrapped: bool = False
    """The line before runs on into this one, unless this one proves to open a clause."""
    ocr: bool = False
    """It was recognised in a picture."""
    listed: bool = False
    """Its number comes from a list in HTML or Markdown."""
    marker: Marker | None = None
    opens_instrument: bool = False
    """The title of one regulation in a file that bundles several."""

    @property
    def is_titled(self) -> bool:
        """Whether the block says no more than a heading would."""
        words = self.marker.rest if self.marker else self.text
        if self.level is not None and not self.marker:
            return len(words) <= MAX_HEADING
        if not (self.marker or self.bold) and words.endswith("."):
            return False
        return not self.literal and is_title(words, longest=MAX_HEADING if self.marker else 120)

    @property
    def is_declared_heading(self) -> bool:
        return self.level is not None and self.level < FORMATTED

    @property
    def is_plain_heading(self) -> bool:
        return self.marker is None and (self.level is not None or self.opens_instrument)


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

    blocks: list[TextBlock]
    stated_title: str = ""
    """From the file's metadata. It is used only if the text shows no title."""
    warnings: list[str] = field(default_factory=list)
    scans: list[ScannedPage] = field(default_factory=list)
