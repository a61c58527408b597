import zlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from memory.errors import InvalidInput, TooLarge
from tests.support.documents import SCAN, Printed, labels, outline, page, pdf, read, texts


def test_a_wrapped_line_that_opens_with_a_cross_reference_stays_in_its_article():
    lines = ["第一条 用人单位解除劳动合同，应当依照本法", "第二条、第三条的规定给予经济补偿。", "第二条 补偿按月计算。"]

    document = read(pdf(page(*lines)), "law.pdf")

    assert texts(document) == {"第一条": lines[0] + lines[1], "第二条": lines[2]}


def test_a_sentence_runs_on_unbroken_across_a_footer_and_a_header():
    first = page("第一条 产品和服务提供者应当承诺不得非", header="审查办法", footer="- 1 -")
    second = page("法控制用户设备。", "第二条 本办法自公布之日起施行。", header="审查办法", footer="- 2 -")

    document = read(pdf(first, second), "measures.pdf")

    assert [(clause.page, clause.text) for clause in document.clauses] == [
        (1, "第一条 产品和服务提供者应当承诺不得非法控制用户设备。"),
        (2, "第二条 本办法自公布之日起施行。"),
    ]


def test_a_header_that_changes_with_the_chapter_is_known_by_its_page_number():
    topics = ["Leave", "Pay", "Travel", "Conduct"]
    pages = [
        page(f"Article {n}", f"{topic} is agreed.", header=f"{topic} {n + 10}") for n, topic in enumerate(topics, 1)
    ]

    document = read(pdf(*pages), "rules.pdf")

    assert list(texts(document).values()) == [f"Article {n}\n{topic} is agreed." for n, topic in enumerate(topics, 1)]


def test_larger_and_bolder_type_gives_the_headings_of_a_handbook():
    lines = [Printed("Staff Handbook", 18), Printed("Leave", 13), Printed("Annual leave", bold=True)]
    lines += ["You get twenty-five days a year, on top of", "Public Holidays.", Printed("Sick leave", bold=True)]
    lines += ["Call your manager.", Printed("Expenses", 13), "Keep every receipt."]

    document = read(pdf(page(*lines)), "handbook.pdf")

    assert document.title == "Staff Handbook"
    assert outline(document) == ["Leave > Annual leave", "Leave > Sick leave", "Expenses"]
    assert texts(document)["Annual leave"].endswith("on top of Public Holidays.")


def test_a_word_that_is_hyphenated_at_the_margin_is_mended():
    lines = ["1.1 Staff must give written notice of any termi-", "nation, and of any transfer to a third-"]
    lines += ["party supplier.", "1.2 A third-party supplier must agree."]

    document = read(pdf(page(*lines)), "rules.pdf")

    assert texts(document)["1.1"].endswith("any termination, and of any transfer to a third-party supplier.")


def test_with_no_structure_each_page_is_a_clause():
    document = read(pdf(page("Give notice in writing."), page("Keep every receipt.")), "memo.pdf")

    assert labels(document) == ["Page 1", "Page 2"]


@pytest.mark.parametrize("stamp", ["", page(footer="Scanned by a copier")])
def test_a_scanned_file_is_refused_with_the_advice_to_use_ocr(stamp):
    with pytest.raises(InvalidInput, match=r"pages 1-2.*OCR is needed"):
        read(pdf(SCAN, f"{SCAN}\n{stamp}"), "scan.pdf")


def test_scanned_pages_among_others_are_named_and_blank_ones_are_not():
    document = read(pdf(page("Article 1 Give notice."), SCAN, SCAN, "", SCAN), "mixed.pdf")

    assert labels(document) == ["Article 1"]
    assert "pages 2-3, 5" in document.warnings[0]


def test_many_threads_can_read_at_once():
    files = [pdf(page(*(f"Article {n} Pay {amount} euros." for n in range(1, 30)))) for amount in range(24)]

    with ThreadPoolExecutor(8) as pool:
        documents = list(pool.map(lambda data: read(data, "a.pdf"), files))

    assert [texts(each)["Article 29"] for each in documents] == [f"Article 29 Pay {n} euros." for n in range(24)]


def with_two_megabytes(entries):
    packed = zlib.compress(b" " * 2**21)
    stream = b"9 0 obj\n<< /Filter /FlateDecode %b >>\nstream\n%b\nendstream\nendobj\n" % (entries, packed)
    return pdf(page("Article 1 Give notice.")).replace(b"xref\n0 ", stream + b"xref\n0 ")


def test_a_file_that_unpacks_past_the_limit_is_refused_but_pictures_do_not_count(settings):
    settings.CREWKEEP_MAX_UNPACKED_MB = 1

    with pytest.raises(TooLarge, match="unpacks to more than 1 MB"):
        read(with_two_megabytes(b""), "big.pdf")
    assert labels(read(with_two_megabytes(b"/Subtype /Image"), "illustrated.pdf")) == ["Article 1"]
