import io
import subprocess
import sys
from zipfile import ZIP_DEFLATED, ZipFile

import pytest

from memory.errors import InvalidInput, TooLarge
from memory.knowledge.parsing import SUFFIXES, check_file, parse
from tests.support.documents import excel, page, paragraph, pdf, read, word

COMPOUND_FILE = b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1" + bytes(500)
STATUTE = "年休假条例\n第一条 为了维护职工休息休假权利，制定本条例。\n第二条 职工连续工作一年以上的，享受带薪年休假。\n"


@pytest.mark.parametrize("suffix", [".txt", ".md", ".HTML", ".csv"])
@pytest.mark.parametrize("encoding", ["utf-8-sig", "gbk", "utf-16"])
@pytest.mark.parametrize("line_end", ["\r\n", "\r"])
def test_encodings_and_line_ends_change_nothing(suffix, encoding, line_end):
    saved = STATUTE.replace("\n", line_end).encode(encoding)

    assert read(saved, f"a{suffix}") == read(STATUTE, f"a{suffix}")


@pytest.mark.parametrize("suffix", sorted(SUFFIXES))
@pytest.mark.parametrize("data", [b"", b" \r\n\t\n"])
def test_a_file_with_nothing_in_it_is_refused(suffix, data):
    with pytest.raises(InvalidInput, match="empty"):
        parse(data, f"a{suffix}")


@pytest.mark.parametrize(
    ("filename", "data", "message"),
    [
        ("a.doc", COMPOUND_FILE, r"save it as \.docx"),
        ("a.docx", COMPOUND_FILE, r"old \.doc format.*save it as \.docx"),
        ("a.xls", COMPOUND_FILE, "corrupt"),
        ("a.ppt", COMPOUND_FILE, r"save it as \.pptx"),
        ("a.pptx", word(paragraph("Text")), r"not a \.pptx"),
        ("a.odt", word(paragraph("Text")), r"not a \.odt"),
        ("a.jsonl", b'[{"document": "Fees"}]', "one JSON array"),
        ("a.xlsx", COMPOUND_FILE + "EncryptedPackage".encode("utf-16-le"), "encrypted"),
        ("a.pdf", pdf(page("Secret"), encrypted=True), "encrypted"),
        ("a.pdf", b"%PDF-1.4 and no more", "corrupt"),
        ("a.docx", b"PK\x03\x04 and no more", "corrupt"),
        ("a.txt", pdf(page("Text")), "not text"),
        ("a.md", bytes(range(256)) * 4, "not text"),
        ("a.png", b"\x89PNG", "corrupt"),
        ("a.exe", b"MZ", r"\.exe is not supported.*\.pdf"),
        ("LICENSE", b"Text", "no extension"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause(filename, data, message):
    with pytest.raises(InvalidInput, match=message):
        parse(data, filename)


def test_one_office_format_is_not_taken_for_the_other():
    with pytest.raises(InvalidInput, match=r"not a \.docx"):
        parse(excel(FAQ=[["a"]]), "a.docx")
    with pytest.raises(InvalidInput, match=r"not a \.xlsx"):
        parse(word(paragraph("Text")), "a.xlsx")


def test_an_oversized_file_is_refused_by_its_size_alone():
    check_file("a.pdf", 100 * 1024 * 1024)
    with pytest.raises(TooLarge, match=r"100 MB.*CREWKEEP_MAX_DOCUMENT_MB"):
        check_file("a.pdf", 100 * 1024 * 1024 + 1)


@pytest.mark.parametrize("filename", ["a.docx", "a.xlsx"])
def test_a_package_that_unpacks_to_too_much_is_refused(settings, filename):
    settings.CREWKEEP_MAX_UNPACKED_MB = 1
    file = io.BytesIO()
    with ZipFile(file, "w", ZIP_DEFLATED) as package:
        package.writestr("word/document.xml", bytes(2_000_000))

    with pytest.raises(TooLarge, match="CREWKEEP_MAX_UNPACKED_MB"):
        parse(file.getvalue(), filename)


def test_a_sheet_that_repeats_a_long_value_too_often_is_refused(settings):
    settings.CREWKEEP_MAX_UNPACKED_MB = 1

    with pytest.raises(TooLarge, match="CREWKEEP_MAX_UNPACKED_MB"):
        parse(excel(FAQ=[["x" * 30_000]] * 50), "a.xlsx")


def test_too_many_pages_are_refused(settings):
    settings.CREWKEEP_MAX_DOCUMENT_PAGES = 2

    with pytest.raises(TooLarge, match="more than 2 pages"):
        parse(pdf(page("A"), page("B"), page("C")), "a.pdf")


@pytest.mark.parametrize(("filename", "line"), [("a.txt", "Text\n"), ("a.html", "<p>Text"), ("a.csv", "a,b\n")])
def test_too_many_lines_are_refused(settings, filename, line):
    settings.CREWKEEP_MAX_DOCUMENT_LINES = 10

    with pytest.raises(TooLarge, match="more than 10 lines"):
        read(line * 11, filename)


@pytest.mark.parametrize("depth", [150, 5000])
@pytest.mark.parametrize(
    ("filename", "opening"),
    [("a.html", "<div>"), ("a.html", "<span>"), ("a.html", "<table><tr><td>"), ("a.md", ">"), ("a.md", "- ")],
)
def test_deep_nesting_is_refused_and_not_cut_short(filename, opening, depth):
    with pytest.raises(TooLarge, match="nested"):
        read(f"Start\n\n{opening * depth}Deep text", filename)


def test_importing_the_package_loads_no_format_library():
    libraries = "{'pypdfium2', 'docx', 'lxml', 'openpyxl', 'markdown_it'}"
    script = f"import sys, memory.knowledge.numbering; print({libraries} & set(sys.modules))"

    assert subprocess.check_output([sys.executable, "-c", script], text=True).strip() == "set()"


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("第一條 員工請假應於事前以書面敘明理由，並經主管核准。", "big5"),
        ("第一条 従業員は、休暇を取るときは前日までに届け出なければならない。", "cp932"),
        ("ข้อ 1 พนักงานต้องแจ้งหัวหน้างานก่อนวันลาอย่างน้อยสามวัน", "cp874"),
        ("Работник обязан предупредить руководителя об отпуске заранее.", "cp1251"),
    ],
)
def test_text_in_the_encoding_of_its_country_is_read(text, encoding):
    assert read(text.encode(encoding)).clauses[0].text == text


@pytest.mark.parametrize("filename", ["rules.txt", "rules.md", "rules.html", "rules.csv"])
def test_a_sign_whose_encoding_is_a_guess_is_named_in_a_warning(filename):
    text = "Leave\nStaff get 1½ days a month."

    guessed = read(text.encode("cp1252"), filename)

    sign = guessed.clauses[-1].text.partition("get 1")[2][0]
    assert f"check these characters: {sign}. If one is wrong, save the file as UTF-8" in guessed.warnings[0]
    assert read(text, filename).warnings == ()


def test_a_page_is_read_in_the_charset_that_it_declares():
    assert read('<meta charset="big5"><p>禁菸'.encode("big5"), "a.html").clauses[0].text == "禁菸"
