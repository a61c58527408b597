"""Finding a quote in a clause.

A model retypes a quote with other spacing, case and punctuation, and that is forgiven. A changed word, number or sign
is not, and neither is a quote that begins or ends inside a word or a number.
"""

import re
import unicodedata
from dataclasses import dataclass
from typing import NamedTuple

# In UTF-8, so twelve Latin letters or four Chinese characters. Anything shorter occurs in most clauses.
MIN_QUOTE_BYTES = 12


ELLIPSIS = re.compile(r"…+|\.{3,}|。{3,}")
SIGNS = "%‰<>≤≥±+="
NUMERALS = "零〇一二两三四五六七八九十百千万亿"
# Where Thai begins, and after it the other scripts that put no space between words.
FIRST_UNSPACED = "\u0e00"
# The separator in 1.5, 3-5, 1/2 or 9:30 is part of the number; the one in 1,000 is not.
INNER_SEPARATOR = re.compile(r"(?<=\d)(?:[.．:：/／~～\-‐‑–—]|,(?!\d{3}))(?=\d)")
WRAPPED_DIGITS = re.compile(r"\d[.,]\d")


class Span(NamedTuple):
    start: int
    end: int


@dataclass(frozen=True)
class Folded:
    """A text's letters, digits and signs without its spaces and punctuation, and where each stood in the original."""

    substance: str
    positions: list[int]


def locate(quote: str, text: str) -> Span | None:
    """Where the quote occurs in the text. With an ellipsis, the span includes the words that were left out."""
    quote = quote.strip()
    parts = [_fold(part).substance for part in ELLIPSIS.split(quote)]
    parts = [part for part in parts if part]
    is_telling = any(len(part.encode()) >= MIN_QUOTE_BYTES for part in parts)
    if not is_telling and parts != [_fold(text).substance]:
        return None
    start = text.find(quote)
    exact = Span(start, start + len(quote))
    return exact if start >= 0 and _is_whole(text, exact) else _locate_retyped(parts, text)


def _locate_retyped(parts: list[str], text: str) -> Span | None:
    folded, spans, offset = _fold(text), [], 0
    for part in parts:
        found = _find(part, text, folded, offset)
        if found is None:
            return None
        offset = found + len(part)
        spans.append(_span(folded, found, offset))
    return Span(spans[0].start, spans[-1].end)


def _find(part: str, text: str, folded: Folded, offset: int) -> int | None:
    while (found := folded.substance.find(part, offset)) >= 0:
        if _is_whole(text, _span(folded, found, found + len(part))):
            return found
        offset = found + 1
    return None


def _span(folded: Folded, start: int, end: int) -> Span:
    return Span(folded.positions[start], folded.positions[end - 1] + 1)


def _fold(text: str) -> Folded:
    separators = {match.start() for match in INNER_SEPARATOR.finditer(text)}
    kept, positions = [], []
    for position, original in enumerate(text):
        for char in unicodedata.normalize("NFKD", original).casefold():
            if _is_substance(char) or position in separators:
                kept.append(char if _is_substance(char) else _separator(char))
                positions.append(position)
    return Folded("".join(kept), positions)


def _is_substance(char: str) -> bool:
    category = unicodedata.category(char)
    return category[0] in "LMN" or category == "Sc" or char in SIGNS


def _separator(char: str) -> str:
    return char if char in ".,:/" else "-"


def _is_whole(text: str, span: Span) -> bool:
    return not _splits_a_word(text, span.start) and not _splits_a_word(text, span.end)


def _splits_a_word(text: str, cut: int) -> bool:
    """True for the cut in un|paid, 1|5, 1.|5 or 三|十, and for the one that would turn 不得 into 得."""
    if cut in (0, len(text)):
        return False
    before, after = pair = text[cut - 1], text[cut]
    return (
        all(char.isalnum() and char < FIRST_UNSPACED for char in pair)
        or (before in NUMERALS and after in NUMERALS)
        or (before in "不未无非" and after.isalpha())
        or WRAPPED_DIGITS.search(text, max(cut - 2, 0), cut + 2) is not None
    )
