"""Generated texts for the figure reader. The numbers are spelt here by rules of their own, not by the reader's."""

import sys
from fractions import Fraction

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from pipelines.assistant.figures import figures_in, periods_in, units_in

ONES = [
    *("", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten"),
    *("eleven", "twelve", "thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen"),
]
TENS = ["", "", "twenty", "thirty", "forty", "fifty", "sixty", "seventy", "eighty", "ninety"]
HAN = "零一二三四五六七八九"
FULL_WIDTH = str.maketrans("0123456789", "０１２３４５６７８９")

# How an amount is written, and the unit that it is read with.
ENGLISH_UNITS = {
    "{} days": "day",
    "{} paid days": "day",
    "{} working days": "working day",
    "{}-minute breaks": "minute",
    "{} hours": "hour",
    "{} weeks": "week",
    "{} months": "month",
    "{} years": "year",
    "{} miles": "mile",
    "{} pounds": "£",
    "£{}": "£",
    "{} dollars": "$",
    "USD {}": "$",
    "{} euros": "€",
    "{} per cent": "percent",
}
CHINESE_UNITS = {
    "{}天": "day",
    "{}个工作日": "working day",
    "{}分钟": "minute",
    "{}小时": "hour",
    "{}周": "week",
    "{}个月": "month",
    "{}元": "¥",
    "人民币{}": "¥",
    "{}美元": "$",
    "{}日元": "yen",
    "{}公里": "km",
    "{}倍": "times",
    "百分之{}": "percent",
}
ENGLISH_PERIODS = {"": "", " a day": "day", " per night": "day", " each month": "month", " per calendar year": "year"}
CHINESE_PERIODS = {"": "", "每天": "day", "每周": "week", "每月": "month", "每人每年": "year"}
ENGLISH_OPENINGS = ["", "The limit is ", "You may claim up to ", "No one gets more than ", "For the first "]
CHINESE_OPENINGS = ["", "标准为", "一般不超过", "周一统一发放", "签订合同"]

PIECES = [
    *("1", "0", "000", "٣", ",", ".", " ", "-", ":", "/", "k", "pm", "$", "half", "ten", "twenty", "first", "hundred"),
    *("thousand", " and ", "a day", "May", "İ", "\0", *"零一两十百千万亿点半个月日年每分之元米"),
]


def in_english(number, joint):
    for scale, name in ((10**9, "billion"), (10**6, "million"), (1000, "thousand"), (100, "hundred")):
        if number >= scale:
            count, rest = divmod(number, scale)
            head = f"{in_english(count, joint)} {name}"
            return head + (joint if rest < 100 else " ") + in_english(rest, joint) if rest else head
    return ONES[number] if number < 20 else f"{TENS[number // 10]}-{ONES[number % 10]}".rstrip("-")


def in_chinese(number):
    for scale, name in ((10**8, "亿"), (10**4, "万"), (1000, "千"), (100, "百"), (10, "十")):
        if number >= scale:
            count, rest = divmod(number, scale)
            gap = "零" if rest < scale // 10 else ""
            return in_chinese(count) + name + (gap + in_chinese(rest) if rest else "")
    return HAN[number]


def in_chinese_as_spoken(number):
    written = in_chinese(number)
    return written.removeprefix("一") if written.startswith("一十") else written.replace("二千", "两千")


whole = st.one_of(st.integers(1, 200), st.integers(1, 10**5), st.integers(1, 10**13 - 1))
whole |= st.builds(lambda digits, zeros: digits * 10**zeros, st.integers(1, 999), st.integers(1, 9))
tenths = st.tuples(st.integers(0, 999), st.integers(1, 9))


def written(numbers, write):
    return numbers.map(lambda number: (write(number), number))


def decimal(write, scale=1):
    return tenths.map(lambda parts: (write(*parts), (parts[0] + Fraction(parts[1], 10)) * scale))


in_digits = st.one_of(written(whole, str), written(whole, "{:,}".format), decimal("{}.{}".format))
english_numbers = st.one_of(
    in_digits,
    written(whole.filter(lambda number: number < 10**12), lambda number: in_english(number, " and ")),
    written(whole.filter(lambda number: number < 10**12), lambda number: in_english(number, " ")),
    decimal("{}.{} million".format, 10**6),
)
chinese_numbers = st.one_of(
    in_digits,
    written(whole, lambda number: str(number).translate(FULL_WIDTH)),
    written(whole, in_chinese),
    written(whole, in_chinese_as_spoken),
    decimal("{}.{}万".format, 10**4),
    decimal(lambda ones, tenth: f"{in_chinese(ones)}点{HAN[tenth]}"),
    decimal(lambda ones, tenth: f"{in_chinese(ones)}点{HAN[tenth]}万", 10**4),
)


@st.composite
def english_sentences(draw):
    number, value = draw(english_numbers)
    form, unit = draw(st.sampled_from(list(ENGLISH_UNITS.items())))
    ending, period = draw(st.sampled_from(list(ENGLISH_PERIODS.items())))
    return f"{draw(st.sampled_from(ENGLISH_OPENINGS))}{form.format(number)}{ending}. ", (value, unit, period)


@st.composite
def chinese_sentences(draw):
    number, value = draw(chinese_numbers)
    form, unit = draw(st.sampled_from(list(CHINESE_UNITS.items())))
    each, period = draw(st.sampled_from(list(CHINESE_PERIODS.items())))
    return f"{draw(st.sampled_from(CHINESE_OPENINGS))}{each}{form.format(number)}。", (value, unit, period)


def read(text):
    return [(figure.value, figure.unit, figure.period) for figure in figures_in(text)]


@pytest.mark.parametrize("sentences", [english_sentences(), chinese_sentences()], ids=["English", "Chinese"])
@given(data=st.data())
def test_no_amount_is_lost_and_none_is_invented(sentences, data):
    drawn = data.draw(st.lists(sentences, min_size=1, max_size=4))

    assert read("".join(text for text, _ in drawn)) == [figure for _, figure in drawn]


@given(st.lists(st.sampled_from(PIECES) | st.characters(), max_size=40).map("".join))
@example("1" + ",000" * 2000)
@example("一点" + "五" * 5000)
def test_any_text_can_be_read(text):
    figures = figures_in(text)
    periods_in(text)
    units_in(text)

    assert all(0 <= figure.start < figure.end <= len(text) for figure in figures)
    assert [figure.start for figure in figures] == sorted(figure.start for figure in figures)


def calls_made_in_reading(text):
    """Of Python's functions and of built-in ones. The count does not depend on how fast the machine is."""
    calls = 0

    def count(frame, event, argument):
        nonlocal calls
        calls += event in ("call", "c_call")

    figures_in(text)  # A pattern is compiled on its first use.
    earlier = sys.getprofile()
    sys.setprofile(count)
    try:
        figures_in(text)
    finally:
        sys.setprofile(earlier)
    return calls


@pytest.mark.parametrize(
    "piece", ["£5 a day ", "每天5元", "1 ", "1,", "9", "九", "十分之", "ten ", "3 May ", "a week ", " "]
)
def test_the_work_grows_in_line_with_the_text(piece):
    assert calls_made_in_reading(piece * 160) < 5 * calls_made_in_reading(piece * 40)
