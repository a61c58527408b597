from fractions import Fraction

import pytest

from pipelines.assistant.figures import figures_in


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("twenty-five days a year", [(25, "day", "year")]),
        ("25 paid days per calendar year", [(25, "day", "year")]),
        ("每年二十五天", [(25, "day", "year")]),
        ("２５个工作日", [(25, "working day", "")]),
        ("百分之三百", [(300, "percent", "")]),
        ("fifty percent (50%)", [(50, "percent", ""), (50, "percent", "")]),
        ("one hundred and eighty pounds per night", [(180, "£", "day")]),
        ("£180 a night so £540 for three nights", [(180, "£", "day"), (540, "£", ""), (3, "night", "")]),
        ("$1.5 million or USD 2k", [(1_500_000, "$", ""), (2000, "$", "")]),
        ("5万元，两千五百元，一万五", [(50_000, "¥", ""), (2500, "¥", ""), (15_000, "", "")]),
        ("600元/晚", [(600, "¥", "day")]),
        ("31.4p per mile", [(Fraction("31.4"), "pence", "mile")]),
        ("one and a half times, 一年半, 半年", [(1.5, "times", ""), (1.5, "year", ""), (0.5, "year", "")]),
        ("a week's notice, from the third day", [(1, "week", ""), (3, "day", "")]),
        ("31 March", [(3, "month name", ""), (331, "date", "")]),
        ("三月三十一日", [(3, "month name", ""), (331, "date", "")]),
        ("4pm or 16:00 or 下午四点", [(960, "clock", "")] * 3),
        ("two twenty-minute breaks", [(2, "", ""), (20, "minute", "")]),
        ("the first ten days, the twenty-first day", [(10, "day", ""), (21, "day", "")]),
        ("between two thousand and five thousand pounds", [(2000, "", ""), (5000, "£", "")]),
        ("between one hundred and two hundred miles", [(100, "", ""), (200, "mile", "")]),
        ("a hundred thousand euros, two dozen, .5 days", [(100_000, "€", ""), (24, "", ""), (0.5, "day", "")]),
        ("一个半月，十分之一，合同一年", [(1.5, "month", ""), (10, "percent", ""), (1, "year", "")]),
        ("一点五万元，一万亿元，一万五千米", [(15_000, "¥", ""), (10**12, "¥", ""), (15_000, "", "")]),
        ("the first £500, 5 £10 vouchers", [(500, "£", ""), (5, "", ""), (10, "£", "")]),
        ("two thirds of pay, two-thirds, 2/3 or ⅔", [(Fraction(2, 3), "times", "")] * 4),
        ("a third of it, or less by one fifth.", [(Fraction(1, 3), "times", ""), (Fraction(1, 5), "times", "")]),
        ("three quarters of an hour a day", [(0.75, "hour", "day")]),
        ("1 1/4 days, 1¼ days, one and one-quarter days", [(1.25, "day", "")] * 3),
        ("£500 a quarter, for three quarters in a row", [(500, "£", "quarter"), (3, "", "")]),
        ("a third party, one third-party vendor, open 24/7", [(24, "", ""), (7, "", "")]),
        ("No one may first ask. 一般周一统一办理。", []),
    ],
)
def test_a_figure_is_read_with_its_unit_and_period(text, expected):
    assert [(figure.value, figure.unit, figure.period) for figure in figures_in(text)] == expected
