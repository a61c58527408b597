import zlib
from concurrent.futures import ThreadPoolExecutor
from ctypes import POINTER, c_char, create_string_buffer

import pytest
from pypdfium2 import raw

from memory.errors import TooLarge
from tests.support.documents import Printed, at, labels, outline, page, pdf, read, rule, texts, whole_text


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


def text_of(*drawn, **options):
    return whole_text(read(pdf("".join(drawn), **options), "rules.pdf"))


def cells(y, *row, columns=(72, 220, 320, 420), **options):
    return "".join(at(x, y, text, **options) for x, text in zip(columns, row, strict=False) if text)


NOTICE = at(72, 700, "Notice is 6014 days.")


@pytest.mark.parametrize(
    ("drawn", "expected"),
    [
        (NOTICE + rule(132, 703, 144, 703), "Notice is 14 days."),
        (NOTICE + "132 702.5 12 0.6 re f", "Notice is 14 days."),
        (NOTICE + rule(72, 698, 190, 698), "Notice is 6014 days."),
        (NOTICE + rule(20, 703, 580, 703), "Notice is 6014 days."),
        (at(72, 700, "Notice is") + at(162, 700, "days.") + at(132, 700, "four"), "Notice is four days."),
        (NOTICE + "q 1 g 130 697 28 12 re f Q " + at(132, 700, "four"), "Notice is four days."),
        (NOTICE + at(72, 680, "Old rule.", state="1 g") + at(72, 660, "Draft.", state="3 Tr"), "Notice is 6014 days."),
        ("60 690 200 24 re f " + at(72, 700, "White on black.", state="1 g"), "White on black."),
        (NOTICE + at(72, 500, "Keep it.") + at(72.4, 700.2, "Notice is 6014 days."), "Notice is 6014 days.\nKeep it."),
        (NOTICE + at(0, 0, "DRAFT", size=60, state="0.7 0.7 -0.7 0.7 100 600 cm"), "Notice is 6014 days."),
        (NOTICE + at(60, 690, "COPY", size=70, state="0.85 g"), "Notice is 6014 days."),
        (at(72, 700, "Rules", size=40, state="0.7 g"), "Rules"),
        (NOTICE + "q 0 0 9 9 re W n 60 690 200 24 re f Q", "Notice is 6014 days."),
        (at(72, 700, "Pay EUR 50") + at(132, 704, "1", size=6) + at(140, 700, "a day."), "Pay EUR 50^1 a day."),
    ],
    ids=[
        *("struck by a line", "struck by a bar", "underlined", "on a grid", "drawn late", "painted over", "invisible"),
        *(
            "reversed",
            "overprinted",
            "slanting watermark",
            "pale watermark",
            "pale title",
            "under a clipped shape",
            "raised",
        ),
    ],
)
def test_a_page_reads_as_it_looks(drawn, expected):
    assert text_of(drawn) == expected


def test_form_fields_are_read_in_their_places_and_an_annotation_strikes_text_out():
    annotations = [
        "/Subtype /Widget /FT /Tx /T (fee) /V (EUR 90) /Rect [110 675 200 691]",
        "/Subtype /Widget /FT /Ch /Ff 131072 /T (t) /V (2) /Opt [[(1) (short)] [(2) (long)]] /Rect [110 655 200 671]",
        "/Subtype /Widget /FT /Btn /T (car) /V /Yes /AS /Yes /AP << /N << /Yes null >> >> /Rect [110 638 120 648]",
        "/Subtype /StrikeOut /Rect [132 697 144 709]",
    ]
    names = at(72, 680, "Fee:") + at(72, 660, "Term:") + at(72, 640, "Car:")

    text = text_of(NOTICE, names, annotations=annotations)

    assert " ".join(text.split()) == "Notice is 14 days. Fee: EUR 90 Term: long Car: ☑"


def test_columns_that_are_drawn_row_by_row_are_read_one_after_the_other():
    left = ["1. Leave", "All staff have twenty days", "of leave in a year and may", "carry five of them over."]
    right = ["2. Illness", "A note from a doctor is due", "on the third day and goes to", "the manager."]
    rows = [
        cells(700 - 12 * index, *pair, columns=(72, 260)) for index, pair in enumerate(zip(left, right, strict=True))
    ]

    document = read(pdf("".join(rows)), "rules.pdf")

    assert [" ".join(text.split()) for text in texts(document).values()] == [" ".join(left), " ".join(right)]


def test_a_footnote_follows_the_paragraph_with_its_mark_and_breaks_no_sentence():
    first = at(72, 700, "Article 1 The limit is 900") + at(228, 704, "1", size=6) + at(72, 688, "for a move.")
    first += at(72, 660, "Article 2 It is repaid by all") + at(72, 80, "1 Before tax.", size=7)

    document = read(pdf(first, page("who leave within a year.")), "rules.pdf")

    assert texts(document) == {
        "Article 1": "Article 1 The limit is 900^1 for a move.\n1 Before tax.",
        "Article 2": "Article 2 It is repaid by all who leave within a year.",
    }


def test_a_figure_at_the_foot_of_a_list_is_no_page_number():
    fees = at(72, 130, "The fees are these.") + at(72, 116, "Laptop") + at(72, 102, "900") + at(290, 30, "1")

    assert text_of(fees).endswith("Laptop\n900")


def test_a_ruled_table_gives_rows_with_headings_and_its_merged_values():
    grid = "".join(rule(66, y, 410, y) for y in (712, 694, 666, 648))
    grid += "".join(rule(x, 648, x, 712) for x in (66, 214, 410)) + rule(314, 666, 314, 712)
    words = cells(700, "Grade", "Home", "Abroad") + cells(682, "Head of", "180", "220") + cells(671, "unit")

    assert text_of(grid, words, cells(654, "Trainee", "110")).splitlines() == [
        "Grade: Head of unit | Home: 180 | Abroad: 220",
        "Grade: Trainee | Home: 110 | Abroad: 110",
    ]


@pytest.mark.parametrize("is_repeated", [True, False])
def test_a_table_without_rules_keeps_its_headings_on_the_next_page(is_repeated):
    header = cells(760, "City", "Hotel", "Meals", bold=True)
    first = header + cells(746, "Oslo", "190", "60") + cells(732, "Rome", "150", "45")
    second = header * is_repeated + cells(746, "Riga", "95", "30") + cells(732, "Bern", "210", "70")

    rows = whole_text(read(pdf(first, second), "rates.pdf")).splitlines()

    assert rows[1:] == [
        "City: Rome | Hotel: 150 | Meals: 45",
        "City: Riga | Hotel: 95 | Meals: 30",
        "City: Bern | Hotel: 210 | Meals: 70",
    ]


def test_a_heading_over_a_group_of_columns_goes_with_each_on_a_page_that_lies_on_its_side():
    rules = rule(70, 524, 460, 524) + rule(216, 508, 360, 508) + rule(70, 494, 460, 494)
    words = at(270, 512, "Hotel") + cells(498, "City", "Low", "High", "Meals")
    words += cells(482, "Oslo", "150", "190", "60") + cells(468, "Rome", "120", "150", "45")

    text = text_of("0 1 -1 0 595 0 cm ", rules, words, rotate=90)

    assert text.splitlines()[0] == "City: Oslo | Hotel Low: 150 | Hotel High: 190 | Meals: 60"


def test_numbers_that_hang_in_the_margin_make_no_table():
    rows = [cells(700 - 14 * n, f"1.{n}", f"Rule number {n} applies.", columns=(72, 130)) for n in range(1, 5)]

    assert labels(read(pdf("".join(rows)), "rules.pdf")) == ["1.1", "1.2", "1.3", "1.4"]


@pytest.fixture(params=["this machine's fonts", "no fonts"])
def any_fonts(request, tmp_path):
    """PDFium is told where to look for fonts as it starts."""

    def restart(folders):
        raw.FPDF_DestroyLibrary()
        raw.FPDF_InitLibraryWithConfig(raw.FPDF_LIBRARY_CONFIG(version=2, m_pUserFontPaths=folders))

    empty_folder = (POINTER(c_char) * 2)(create_string_buffer(bytes(tmp_path)), None)
    restart(empty_folder if request.param == "no fonts" else None)
    yield
    restart(None)


def test_chinese_that_is_drawn_a_character_at_a_time_is_read_unless_it_is_invisible(any_fonts):
    line = "第一条每晚限额五百元。"
    drawn = [at(72 + 10 * index, 700, each) for index, each in enumerate(line)]

    assert text_of(*drawn, at(72, 600, "密", state="3 Tr"), at(72, 500, "白", state="1 g")) == line


def test_chinese_that_is_set_with_wide_gaps_is_running_text_and_no_table(any_fonts):
    lines = ["第一条用人单位应当", "按月支付工资，不得", "克扣。"]
    drawn = [at(72 + 20 * x, 700 - 12 * y, each) for y, line in enumerate(lines) for x, each in enumerate(line)]

    assert text_of(*drawn) == "".join(lines)


def test_figures_that_are_drawn_in_one_go_across_columns_stay_apart():
    figures = "".join(at(220, y, "57", state="94 Tc") for y in (686, 672))
    names = cells(700, "City", "Hotel", "Meals") + cells(686, "Oslo") + cells(672, "Rome")

    assert text_of(names, figures).splitlines()[0] == "City: Oslo | Hotel: 5 | Meals: 7"


def test_a_heading_between_two_tables_belongs_to_neither():
    def table(y, *rows):
        return "".join(cells(y - 14 * index, *row, bold=not index) for index, row in enumerate(rows))

    first = table(700, ["City", "Hotel", "Meals"], ["Oslo", "190", "60"], ["Rome", "150", "45"])
    second = table(630, ["Vehicle", "Cents", "Limit"], ["Car", "42", "900"], ["Bike", "18", "200"])
    headings = at(72, 720, "Article 1 Stays", size=12) + at(72, 650, "Article 2 Mileage", size=12)

    document = read(pdf(headings + first + second), "rates.pdf")

    assert texts(document)["Article 2"].splitlines()[1] == "Vehicle: Car | Cents: 42 | Limit: 900"
