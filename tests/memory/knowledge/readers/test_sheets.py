from datetime import date, time, timedelta

import pytest
from openpyxl.cell.rich_text import CellRichText, TextBlock
from openpyxl.cell.text import InlineFont
from openpyxl.styles import Font

from memory.errors import InvalidInput
from tests.support.documents import excel, excel_97, labels, outline, read, texts, whole_text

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


SHOWN = [
    (5, '0"%"', "5%"),
    (0.075, "0%", "8%"),
    (2.675, "0.00", "2.68"),
    (600, "[$HK$-C04]#,##0", "HK$600"),
    (1200.5, r"#,##0.00\ [$€-407]", "1,200.50 €"),
    (600, "¥#,##0.00", "¥600.00"),
    (30, "0天", "30天"),
    (30, 'General" days"', "30 days"),
    (-1200, r'_("$"* #,##0_);_("$"* \(#,##0\);_("$"* "-"_);_(@_)', "$(1,200)"),
    (-3, "0.0", "-3.0"),
    (1.5, "# ?/?", "1 1/2"),
    (123456, r'0\.0,"万"', "12.3万"),
    (0.1 + 0.2, "General", "0.3"),
    ("B", '"Grade "@', "Grade B"),
    (date(2025, 1, 31), "mmm-yy", "Jan-25"),
    (date(2025, 1, 31), 'yyyy"年"m"月"d"日"', "2025年1月31日"),
    (date(2025, 2, 1), "mm-dd-yy", "2025-02-01"),
    (time(18, 5), "h:mm AM/PM", "6:05 PM"),
    (timedelta(hours=36), "[h]:mm", "36:00"),
]


def test_a_number_has_the_unit_and_rounding_of_its_format():
    def set_formats(workbook):
        for row, (_, pattern, _) in enumerate(SHOWN, start=2):
            workbook["Rates"].cell(row, 2).number_format = pattern

    rows = [["Kind", "Value"], *(["x", value] for value, _, _ in SHOWN)]

    document = read(excel(set_formats, Rates=rows), "rates.xlsx")

    assert [clause.text.partition("Value: ")[2] for clause in document.clauses] == [shown for _, _, shown in SHOWN]
    assert document.warnings == ()


def test_what_is_struck_out_hidden_or_not_calculated_is_left_out_and_the_last_two_are_named():
    def arrange(workbook):
        sheet = workbook["Rates"]
        sheet["B2"] = CellRichText(
            TextBlock(InlineFont(strike=True), "80"), "45", TextBlock(InlineFont(vertAlign="superscript"), "1")
        )
        sheet["B4"].font = Font(strike=True)
        sheet.row_dimensions[3].hidden = sheet.column_dimensions["C"].hidden = True

    rows = [["Item", "Limit", "Old", "Week"], ["Taxi", None, 1, "=B2*5"], ["Car", 9, 2], ["Lunch", 20, 3]]

    document = read(excel(arrange, Rates=rows), "rates.xlsx")

    assert texts(document) == {"Taxi": "Item: Taxi\nLimit: 45^1", "Lunch": "Item: Lunch"}
    assert [part in " ".join(document.warnings) for part in ("rows were left out: 3", "out: C", "D2")] == [True] * 3


GROUPED = [
    ["Grade", "Hotel", None, "Meals"],
    [None, "Home", "Abroad", None],
    ["Lead", 160, 260, 45],
    ["Staff", 120, None, 35],
]


def test_a_header_of_two_rows_and_a_value_across_columns_come_out_under_the_right_headings():
    def merge(workbook):
        for cells in ("A1:A2", "B1:C1", "D1:D2", "B4:C4"):
            workbook["Rates"].merge_cells(cells)

    as_csv = "\n".join(",".join(str(cell or "") for cell in row) for row in GROUPED)

    assert texts(read(as_csv, "rates.csv"))["Lead"] == "Grade: Lead\nHotel Home: 160\nHotel Abroad: 260\nMeals: 45"
    assert texts(read(excel(merge, Rates=GROUPED), "rates.xlsx"))["Staff"] == (
        "Grade: Staff\nHotel Home: 120\nHotel Abroad: 120\nMeals: 35"
    )


@pytest.mark.parametrize(
    "sheet",
    [
        "City,Limit\nOslo,190\nRome,150\n,\nVehicle,Cents\nCar,42\nBike,18",
        "City,Limit\nOslo,190\nRome,150\n,\nMileage,\nVehicle,Cents\nCar,42\nBike,18",
        "City,Limit,,Vehicle,Cents\nOslo,190,,Car,42\nRome,150,,Bike,18",
    ],
)
def test_each_table_on_a_sheet_has_its_own_headings(sheet):
    found = texts(read(sheet, "rates.csv"))

    assert (found["Rome"], found["Car"]) == ("City: Rome\nLimit: 150", "Vehicle: Car\nCents: 42")


def test_a_row_of_units_is_part_of_the_headings_but_a_row_without_figures_is_not():
    assert texts(read("City,Limit\n,EUR\nOslo,190\nRome,150", "a.csv"))["Oslo"] == "City: Oslo\nLimit EUR: 190"
    assert texts(read("City,Limit\nBern,none\nOslo,190\nRome,150", "a.csv"))["Bern"] == "City: Bern\nLimit: none"


def test_a_gap_in_a_table_does_not_end_it():
    assert texts(read("City,Limit\nOslo,190\n\nRome,150\nRiga,95", "a.csv"))["Riga"] == "City: Riga\nLimit: 95"


@pytest.mark.parametrize("sheet", ["Oslo,190\nRome,150", "Who signs?,The head of the unit.\nWhen?,By Friday at noon."])
def test_a_first_row_of_data_is_not_taken_for_headings(sheet):
    assert whole_text(read(sheet, "a.csv")) == sheet.replace(",", "\n")


def test_an_old_workbook_is_read_like_a_new_one():
    rows = [["Plan", "Share"], ["Basic", (0.05, "percent")], ["Old", 9], ["Plus", (8, "struck")]]

    document = read(excel_97(rows, hidden_rows=[3]), "plans.xls")

    assert texts(document) == {"Basic": "Plan: Basic\nShare: 5%", "Plus": "Plan: Plus"}
    assert document.warnings == ("In the sheet Rates, these hidden rows were left out: 3.",)


def test_headings_that_repeat_are_told_apart_by_the_row_above_them():
    document = read("Home,,Abroad,\nCity,Hotel,City,Hotel\nLeeds,120,Oslo,190\nYork,110,Rome,150\n", "rates.csv")

    assert texts(document)["Leeds"] == "Home City: Leeds\nHome Hotel: 120\nAbroad City: Oslo\nAbroad Hotel: 190"
