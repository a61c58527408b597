"""An answer before it is stored, and the answers that need no model."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from memory.knowledge.models import Clause
from pipelines.assistant.evidence import Evidence
from pipelines.assistant.models import Answer
from pipelines.assistant.wording import Wording

QUOTED_CLAUSES = 3
# A longer clause is quoted by the part that matched.
QUOTED_CHARACTERS = 700


@dataclass(frozen=True)
class Quote:
    number: int
    clause: Clause
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.clause.text[self.start : self.end]


@dataclass(frozen=True)
class Finding:
    basis: str
    text: str
    quotes: tuple[Quote, ...] = ()
    is_dated: bool = False


def quoted(evidence: Sequence[Evidence], *, reason: str, wording: Wording) -> Finding:
    """The closest clauses in their own words, after the reason why no model's answer is given."""
    close = [item for item in evidence if item.is_close and item.clause.text][:QUOTED_CLAUSES]
    if not close:
        return Finding(Answer.Basis.NOT_COVERED, wording.none_close.format(reason=reason))
    quotes = tuple(_quote(item, number) for number, item in enumerate(close, start=1))
    opening = wording.closest.format(reason=reason)
    return Finding(Answer.Basis.QUOTED, "\n\n".join([opening, *quotations(quotes, wording)]), quotes)


def quotations(quotes: Iterable[Quote], wording: Wording) -> list[str]:
    return [f"[{quote.number}] {source(quote.clause, wording)}\n{quote.text}" for quote in quotes]


def source(clause: Clause, wording: Wording) -> str:
    version = clause.version
    return wording.name_source(version.document.name, version.number, clause.label, clause.page, ocr=clause.ocr)


def quote_from(clause: Clause, number: int, *, around: int = 0) -> Quote:
    """The whole of a short clause, and of a long one the part around that character."""
    item = Evidence(number, clause, clause.text[around : around + 40], characters=QUOTED_CHARACTERS)
    return Quote(number, clause, *item.span)


def _quote(item: Evidence, number: int) -> Quote:
    text = item.clause.text
    start = text.find(item.excerpt) if item.excerpt and len(text) > QUOTED_CHARACTERS else -1
    if start < 0:
        return quote_from(item.clause, number)
    return Quote(number, item.clause, start, start + len(item.excerpt))
