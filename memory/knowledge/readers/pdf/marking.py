"""A picture of the page that a quote is on, with the quote marked as if by a highlighter."""

import io
import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher

from PIL import Image, ImageChops, ImageDraw

from memory.knowledge.readers.documents import Area, ScannedPage
from memory.knowledge.readers.pdf import printed_sheet
from memory.knowledge.readers.pdf.pages import open_page, open_pdf
from memory.knowledge.readers.pdf.words import areas_of, rows_of

_LONGEST_SIDE = 1500
_YELLOW = (255, 232, 110)
_CONTEXT = 30
"""Letters before the quote, which tell it from the same words elsewhere on the page."""
_LONGEST_QUOTE = 2000


@dataclass(frozen=True)
class _Match:
    page: int
    letters: list[Area]


def marked_pages(data: bytes, pages: range, before: str, quote: str, scans: Sequence[ScannedPage]) -> bytes:
    """A PNG of the page among these that has the quote, or of the two that share it, or else of the first."""
    before, quote = _plain(_without_headings(before))[-_CONTEXT:], _plain(_without_headings(quote))[:_LONGEST_QUOTE]
    scanned = {scan.number: scan for scan in scans}
    with open_pdf(data) as document:
        matches = []
        for number in range(pages.start, min(pages.stop, len(document) + 1)):
            with open_page(document, number) as page:
                words = printed_sheet(page, number).words
                laid_out = [word for row in rows_of(words) for word in row.words]
                orders = [areas_of(each, page.width, page.height) for each in (words, laid_out)]
            orders = [scanned[number].lines] if number in scanned else orders
            matches.append(_Match(number, max((_find(order, before, quote) for order in orders), key=len)))
            if len(matches[-1].letters) == len(quote):
                break
        pictures = []
        for match in _best(matches, len(quote)):
            with open_page(document, match.page) as page:
                picture = page.render(_LONGEST_SIDE / max(page.width, page.height, 1))
            if scan := scanned.get(match.page):
                picture = picture.rotate(90 * scan.turn, expand=True).rotate(
                    scan.skew, Image.Resampling.BICUBIC, fillcolor="white"
                )
            pictures.append(_highlighted(picture, match.letters))
    return _stacked(pictures)


def _without_headings(text: str) -> str:
    """A table's row has only its values on the page."""
    rows = [line.split(" | ") for line in text.split("\n")]
    return " ".join(cell.rpartition(": ")[2] if row[1:] else cell for row in rows for cell in row)


def _plain(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text)))


def _find(areas: Iterable[Area], before: str, quote: str) -> list[Area]:
    """Where each letter of the quote is. Parts of it count too, as a page may end in its middle."""
    letters = []
    for area in areas:
        step = (area.right - area.left) / len(area.text)
        for index, character in enumerate(area.text):
            left = area.left + index * step
            letters += [area._replace(text=each, left=left, right=left + step) for each in _plain(character)]
    text = "".join(letter.text for letter in letters)
    for context in (before, ""):
        if (start := text.find(context + quote)) >= 0:
            return letters[start + len(context) :][: len(quote)]
    matcher = SequenceMatcher(None, text, quote, autojunk=False)
    anchor = matcher.find_longest_match()
    start = max(anchor.a - 2 * anchor.b, 0)
    matcher.set_seq1(text[start : anchor.a + 2 * (len(quote) - anchor.b)])
    parts = [letters[start + part.a : start + part.a + part.size] for part in matcher.get_matching_blocks()]
    return [letter for part in parts if len(part) >= (8 if quote.isascii() else 4) for letter in part]


def _best(matches: list[_Match], length: int) -> list[_Match]:
    best = max(matches, key=lambda match: len(match.letters))
    missing = length - len(best.letters)
    beside = [
        match for match in matches if abs(match.page - best.page) == 1 and len(match.letters) >= 0.9 * missing > 0
    ]
    return sorted([best, *beside[:1]], key=lambda match: match.page)


def _highlighted(picture: Image.Image, letters: list[Area]) -> Image.Image:
    marks = Image.new("RGB", picture.size, "white")
    draw, (width, height) = ImageDraw.Draw(marks), picture.size
    for letter, following in zip(letters, letters[1:] + letters[-1:], strict=True):
        # Spaces and punctuation between two letters are marked with them.
        is_next = abs(following.top - letter.top) < 0.004 and 0 <= following.left - letter.left < 0.06
        right = max(following.left, letter.right) if is_next else letter.right
        draw.rectangle((letter.left * width, letter.top * height, right * width, letter.bottom * height), _YELLOW)
    return ImageChops.multiply(picture, marks)


def _stacked(pictures: list[Image.Image]) -> bytes:
    whole = Image.new("RGB", (max(each.width for each in pictures), sum(each.height for each in pictures)), "white")
    for index, picture in enumerate(pictures):
        whole.paste(picture, (0, sum(each.height for each in pictures[:index])))
    file = io.BytesIO()
    whole.save(file, "PNG", compress_level=3)
    return file.getvalue()
