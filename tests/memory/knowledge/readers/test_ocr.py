"""Real OCR, on pictures that are as small as will do."""

import codecs

import pytest

from memory.errors import InvalidInput
from memory.knowledge.readers.pdf import needs_ocr
from memory.knowledge.readers.pdf.pages import open_page, open_pdf
from tests.support.documents import at, page, pdf, picture_page, read, saved_picture, scanned, texts

LINES = ["Article 1 A taxi may cost 45 euros.", "Article 2 A hotel may cost 310 euros."]
EXPECTED = {"Article 1": LINES[0], "Article 2": LINES[1]}


def test_a_skewed_scan_under_a_stamp_is_read_among_text_pages_and_only_its_clauses_are_marked():
    scan = scanned(*LINES, skew=1.5)
    stamp = at(30, 8, "Received on the first of May by the registry of the firm")

    document = read(pdf(picture_page(scan) + stamp, at(30, 70, "Article 3 Keep receipts."), size=scan.size), "a.pdf")

    assert [(clause.text.split("\n")[0], clause.ocr) for clause in document.clauses] == [
        (LINES[0], True),
        (LINES[1], True),
        ("Article 3 Keep receipts.", False),
    ]
    assert "Received on the first of May" in texts(document)["Article 2"]


@pytest.mark.parametrize("turn", [0, 90, 180])
def test_a_picture_file_is_read_whichever_way_up_it_is(turn):
    assert texts(read(saved_picture(scanned(*LINES).rotate(turn, expand=True), "JPEG"), "photo.jpg")) == EXPECTED


def test_a_picture_without_text_is_refused():
    with pytest.raises(InvalidInput, match="no text"):
        read(saved_picture(scanned("")), "blank.png")


def test_text_that_another_program_has_recognised_is_used_and_marked():
    blank = scanned("", "")
    hidden = at(30, 90, LINES[0], state="3 Tr") + at(30, 50, LINES[1], state="3 Tr")

    document = read(pdf(picture_page(blank) + hidden, size=blank.size), "a.pdf")

    assert texts(document) == EXPECTED
    assert all(clause.ocr for clause in document.clauses)


SENTENCE = "Every employee gives notice in writing before the end of the working day."
SHIFTED = "".join(chr(ord(letter) - 29) if letter.islower() else letter for letter in SENTENCE)


@pytest.mark.parametrize(
    ("text", "is_junk"),
    [
        (SENTENCE, False),
        (SHIFTED, True),
        (codecs.encode(SENTENCE, "rot13"), True),
        ("\x01\x03\x04\x05 \x06\x07\x0e" * 9, True),
    ],
)
def test_a_page_whose_font_maps_to_junk_goes_to_ocr(text, is_junk):
    with open_pdf(pdf(page(text, text))) as document, open_page(document, 1) as first:
        assert needs_ocr(first) is is_junk
