from datetime import date

import pytest

from memory.errors import InvalidInput
from tests.support.documents import excel, labels, outline, read, texts

CLEAN = 'Topic,Question,Answer\nLeave,How many days?,"25, or more; ask."\nLeave,Can I carry over?,Five days.\n'


def test_each_row_is_a_clause_that_keeps_its_column_headings():
    assert texts(read(CLEAN, "faq.csv")) == {
        "How many days?": "Topic: Leave\nQuestion: How many days?\nAnswer: 25, or more; ask.",
        "Can I carry over?": "Topic: Leave\nQuestion: Can I carry over?\nAnswer: Five days.",
    }


@pytest.mark.parametrize(
    "saved",
    [
        'Topic;Question;Answer\nLeave;How many days?;"25, or more; ask."\nLeave;Can I carry over?;Five days.',
        "Topic\tQuestion\tAnswer\nLeave\tHow many days?\t25, or more; ask.\nLeave\tCan I carry over?\tFive days.",
        f"sep=,\n{CLEAN}",
        f"Staff FAQ,,\nExported,2025-01-31,\n,,\n{CLEAN}\n,,\n",
        "".join(f",{line},,\n\n" for line in CLEAN.splitlines()),
    ],
)
def test_a_sheet_as_people_save_it_gives_the_same_clauses(saved):
    assert read(saved, "faq.csv").clauses == read(CLEAN, "faq.csv").clauses


def test_lines_above_the_header_become_the_title_and_a_warning():
    document = read(f"Staff FAQ\nDraft only\n{CLEAN}", "faq.csv")

    assert document.title == "Staff FAQ"
    assert "Draft only" in document.warnings[0]


@pytest.mark.parametrize(
    ("sheet", "expected"),
    [
        ("Text,Clause\nAsk.,4.1\nWait.,4.2", ["4.1", "4.2"]),
        ("Kind,City\nHotel,Rome\nHotel,Oslo", ["Rome", "Oslo"]),
        ("Kind,City\nHotel,Rome\nHotel,Rome", ["Row 1", "Row 2"]),
        ("Rule\nAsk, then wait.\nPay.\nLeave.", ["Ask, then wait.", "Pay.", "Leave."]),
    ],
)
def test_a_row_is_labelled_by_the_column_that_names_it(sheet, expected):
    assert labels(read(sheet, "rules.csv")) == expected


@pytest.mark.parametrize(("sheet", "message"), [("a,b\n", "only one row"), ('a,b\n1,"2\n3,4\n', "line 3.*quotation")])
def test_a_sheet_that_is_incomplete_is_refused(sheet, message):
    with pytest.raises(InvalidInput, match=message):
        read(sheet, "faq.csv")


def test_excel_values_read_as_their_cells_show_them():
    def set_formats(workbook):
        for cell, pattern in {"A2": "0000", "B2": "0%", "C2": '"$"#,##0'}.items():
            workbook["Rates"][cell].number_format = pattern

    rows = [["Code", "Share", "Limit", "From"], [7, 0.07, 300.0, date(2025, 1, 31)]]

    document = read(excel(set_formats, Rates=rows), "rates.xlsx")

    assert texts(document) == {"0007": "Code: 0007\nShare: 7%\nLimit: $300\nFrom: 2025-01-31"}


def test_sheets_give_the_path_merged_cells_are_shared_and_hidden_sheets_are_named():
    def arrange(workbook):
        workbook["Leave"].merge_cells("A2:A3")
        workbook["Old"].sheet_state = "hidden"

    leave = [["Topic", "Question"], ["Annual", "How many?"], [None, "When?"], [None, "Who?"]]
    other = [["Topic", "Question"], ["Salary", "How much?"]]

    document = read(excel(arrange, Leave=leave, Pay=other, Old=other), "faq.xlsx")

    assert outline(document) == ["Leave > How many?", "Leave > When?", "Leave > Who?", "Pay > How much?"]
    assert [texts(document)[label] for label in ("When?", "Who?")] == [
        "Topic: Annual\nQuestion: When?",
        "Question: Who?",
    ]
    assert document.warnings == ("The hidden sheet Old was left out.",)
