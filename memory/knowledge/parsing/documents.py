"""What reading a file gives."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class ParsedClause:
    label: str
    """The number as the document prints it, or the heading where there is none. Labels may repeat."""
    path: tuple[str, ...]
    """The headings above the clause, outermost first."""
    page: int | None
    text: str


@dataclass(frozen=True, slots=True)
class ParsedDocument:
    name: str | None
    """Set only by a file that names its own documents."""
    title: str
    clauses: tuple[ParsedClause, ...]
    warnings: tuple[str, ...] = ()
