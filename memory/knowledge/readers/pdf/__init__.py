"""PDF, by the layout of its pages. A page whose text is only a picture is read by OCR."""

import re
from dataclasses import replace
from itertools import groupby

from memory.knowledge import progress
from memory.knowledge.prose import HAN, name_pages
from memory.knowledge.readers.documents import RunningText, ScannedPage
from memory.knowledge.readers.inline import UNREADABLE
from memory.knowledge.readers.limits import check_lines, check_pages
from memory.knowledge.readers.pdf import ocr
from memory.knowledge.readers.pdf.layout import blocks_of, page_lines
from memory.knowledge.readers.pdf.pages import PdfPage, open_page, open_pdf
from memory.knowledge.readers.pdf.streams import check_streams
from memory.knowledge.readers.pdf.words import Box, PrintedPage, Word, areas_of

_STAMP = 800
"""Characters. A scanner's stamp, a court's filing notice or a page number does not make a scanned page readable."""
_LETTERS = 60
"""Curved shapes. A page with more of them than it has characters may have letters that were turned into outlines."""
_ILLUSTRATION = 0.08
"""The share of a page that a logo stays under."""
_UNSPEAKABLE = re.compile("[bcdfghjklmnpqrstvwxz]{6}|q(?![ui])|[jv][bcfghjpqvwxz]|[bcfgp][jvxz]")
_HAN = re.compile(f"[{HAN}]")


def read_pdf(data: bytes) -> RunningText:
    check_streams(data)
    pages, scans, pictured = [], [], []
    count = 0
    with open_pdf(data) as document:
        check_pages(len(document))
        for number in range(1, len(document) + 1):
            with open_page(document, number) as page:
                if needs_ocr(page):
                    progress.report(progress.OCR, number - 1, len(document))
                    scans.append(_scan(page, number))
                    sheet = scans[-1].sheet
                else:
                    sheet = printed_sheet(page, number)
                    if _share(_bare_pictures(page), page) > _ILLUSTRATION:
                        pictured.append(number)
            pages.append(page_lines(sheet))
            count += len(pages[-1])
            check_lines(count)
    warnings = doubts_about(scans)
    if pictured:
        warnings.append(f"A picture beside the text was not read, on {name_pages(pictured)}.")
    return RunningText(blocks_of(pages), warnings=warnings, scans=list(map(_scanned_page, scans)))


def doubts_about(scans: list[ocr.RecognisedPage]) -> list[str]:
    pages = [scan.sheet.number for scan in scans if scan.is_doubtful]
    if not pages:
        return []
    return [f"OCR could not read all of {name_pages(pages)} with confidence. Compare the clauses with it."]


def printed_sheet(page: PdfPage, number: int) -> PrintedPage:
    return PrintedPage(
        number, page.height, page.words + _recognised_before(page), page.rules, [area for area, _ in page.tints]
    )


def _scan(page: PdfPage, number: int) -> ocr.RecognisedPage:
    scale = ocr.LONGEST_SIDE / max(page.width, page.height, 1)
    scan = ocr.recognise(page.render(scale), page=number, scale=scale)
    if not scan.turn and not _is_garbled(page.words):
        # The page's own text, such as a stamp, is better than its picture.
        own = [word for word in page.words if UNREADABLE not in word.text]
        lost = [word for word in page.words if UNREADABLE in word.text]
        lines = [line for line in scan.sheet.words if not _repeats(line, own) or any(_overlap(line, w) for w in lost)]
        scan.sheet.words = lines + [word for word in own if not any(_overlap(line, word) for line in lines)]
    found_nothing = not any(word.ocr for word in scan.sheet.words) and _share(page.pictures, page) > 0.5
    return replace(scan, is_doubtful=scan.is_doubtful or found_nothing)


def _scanned_page(scan: ocr.RecognisedPage) -> ScannedPage:
    sheet = scan.sheet
    return ScannedPage(sheet.number, scan.turn, scan.skew, areas_of(sheet.words, scan.width, sheet.height))


def needs_ocr(page: PdfPage) -> bool:
    if _is_junk(page.words):
        return True
    if _recognised_before(page):
        return False
    characters, pictured = sum(len(word.text) for word in page.words), _share(page.pictures, page)
    if page.outlines > max(_LETTERS, characters) or (pictured and not characters):
        return True
    if characters < _STAMP and pictured > (0.6 if characters > 100 else 0.25):
        return True
    return any(_looks_printed(picture, page) for picture in _bare_pictures(page, least=0.1))


def _recognised_before(page: PdfPage) -> list[Word]:
    """The hidden text that another OCR program has laid over a scan."""
    words = [word for word in page.invisible if any(picture.holds(word) for picture in page.pictures)]
    if len(words) < max(len(page.words), 5) or _is_junk(words):
        return []
    usual = sorted(word.size for word in words)[len(words) // 2]
    return [replace(word, ocr=True, size=usual if word.size < 1.4 * usual else word.size) for word in words]


def _share(pictures: list[Box], page: PdfPage) -> float:
    return sum(picture.width * picture.height for picture in pictures) / (page.width * page.height or 1)


def _bare_pictures(page: PdfPage, *, least: float = 0.02) -> list[Box]:
    """Those of some size that are no background to the page's own text."""
    large = [picture for picture in page.pictures if _share([picture], page) > least]
    words = page.words + page.invisible
    return [picture for picture in large if sum(len(word.text) for word in words if picture.holds(word)) < 40]


def _looks_printed(picture: Box, page: PdfPage) -> bool:
    """Lines of ink on paper, unlike a photograph or a coloured chart."""
    import numpy as np

    image = page.render(1).crop((max(picture.left, 0), max(picture.top, 0), picture.right, picture.bottom))
    pixels = np.asarray(image).astype(np.int16)
    is_ink = pixels.max(axis=2) < 190
    is_plain = (np.ptp(pixels, axis=2) > 30).mean() < 0.03 and is_ink.mean() < 0.25
    # A row through a line of print enters and leaves ink at every letter.
    busy_rows = np.count_nonzero(np.diff(is_ink, axis=1), axis=1) > is_ink.shape[1] / 12
    bands = [len(list(rows)) for is_busy, rows in groupby(busy_rows) if is_busy]
    in_lines = sum(height for height in bands if 3 < height < 20)
    return bool(is_plain and busy_rows.mean() > 0.2 and 2 * in_lines > sum(bands))


def _is_junk(words: list[Word]) -> bool:
    """Whether a font does not say, or says wrongly, which characters its glyphs stand for."""
    text = "".join(word.text for word in words)
    lost = sum(len(word.text) for word in words if word.text.count(UNREADABLE) > 1)
    return lost > min(8, len(text) / 3) or _is_garbled(words)


def _is_garbled(words: list[Word]) -> bool:
    text = "".join(word.text for word in words)
    if text.count(UNREADABLE) > len(text) / 3:
        return True
    letters = re.findall("[a-z]", text.lower())
    # Every language that is written in these letters has far more vowels than letters taken at random do.
    if len(letters) > max(60, len(text) / 2) and sum(map("aeiouy".__contains__, letters)) < 0.24 * len(letters):
        return True
    spelled = [
        word.text.lower() for word in words if len(word.text) > 2 and word.text.isalpha() and word.text.isascii()
    ]
    if len(spelled) > 15 and sum(1 for word in spelled if _UNSPEAKABLE.search(word)) > 0.2 * len(spelled):
        return True
    if len(text) > 60 and len(re.findall(r"[!\"#$&'*+;<=>?@\\^`{|}~\x80-\xbf]", text)) > 0.25 * len(text):
        return True
    han = _HAN.findall(text)
    rare = sum(not any(each.encode(common, "ignore") for common in ("gb2312", "shift_jis")) for each in han)
    return len(han) > 20 and rare > 0.4 * len(han)


def _overlap(line: Word, word: Word) -> bool:
    return line.left <= word.centre <= line.right and abs(line.middle - word.middle) < 0.6 * line.size


def _repeats(line: Word, words: list[Word]) -> bool:
    return sum(word.right - word.left for word in words if _overlap(line, word)) > 0.6 * (line.right - line.left)
