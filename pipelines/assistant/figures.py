"""The figures in a text, each with its unit and period, however they are written: 25, twenty-five or 二十五."""

import re
import unicodedata
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from fractions import Fraction
from itertools import permutations

from memory.recall.queries import MONTHS

SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen seventeen "
    "eighteen nineteen"
)
TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
ORDINALS = "first second third fourth fifth sixth seventh eighth ninth tenth eleventh twelfth"
WORDS = {word: value for value, word in enumerate(SMALL.split())}
WORDS |= {word: 10 * value for value, word in enumerate(TENS.split(), start=2)}
WORDS |= {word: value for value, word in enumerate(ORDINALS.split(), start=1)}
SCALES = {"dozen": 12, "hundred": 100, "thousand": 10**3, "million": 10**6, "billion": 10**9}
SCALES |= {"k": 10**3, "m": 10**6, "bn": 10**9}
SCALES |= {"十": 10, "拾": 10, "百": 100, "佰": 100, "千": 1000, "仟": 1000, "万": 10**4, "萬": 10**4, "亿": 10**8}
HAN_DIGITS = {
    digit: value for row in ("零一二三四五六七八九", "〇壹贰叁肆伍陆柒捌玖") for value, digit in enumerate(row)
}
HAN_DIGITS |= {"两": 2, "兩": 2}

# Each unit's names, with a longer name ahead of any that it begins with.
UNITS = {
    "working day": r"(?:working|business|work) ?days?|个?工作日",
    "calendar day": r"calendar days?|个?(?:自然|日历)日",
    "minute": r"min(?:ute)?s?|分钟",
    "hour": r"hours?|hrs?|个?小时|个钟头",
    "day": r"days?|天|日",
    "night": r"nights?|个?晚上?|夜",
    "week": r"weeks?|个?(?:星期|礼拜)|周(?![岁年])",
    "fortnight": r"fortnights?",
    "month": r"months?|个月",
    "year": r"years?|周?年|周?岁",
    "percent": r"%|per ?cent",
    "times": r"times|x|倍",
    "£": r"£|pounds?|gbp|英镑",
    "pence": r"pence|p",
    "$": r"(?:us ?)?\$|(?:us )?dollars?|usd|美元|美金",
    "cent": r"cents?",
    "€": r"€|euros?|eur|欧元",
    "yen": r"yen|jpy|日元",
    "hk$": r"hk\$|hkd|港[元币]",
    "¥": r"¥|yuan|rmb|cny|人民币|元|块",
    "mile": r"miles?|英里",
    "km": r"km|kilomet(?:re|er)s?|公里|千米",
    "kg": r"kg|kilo(?:gram)?s?|公斤|千克",
}
# A unit as a multiple of another. Months are not converted to days, because their length varies.
CONVERSIONS = {
    "hour": ("minute", Fraction(60)),
    "day": ("minute", Fraction(1440)),
    "night": ("minute", Fraction(1440)),
    "calendar day": ("minute", Fraction(1440)),
    "week": ("minute", Fraction(10080)),
    "fortnight": ("minute", Fraction(20160)),
    "year": ("month", Fraction(12)),
    "percent": ("times", Fraction(1, 100)),
    "pence": ("£", Fraction(1, 100)),
    "cent": ("$", Fraction(1, 100)),
}
MONEY = {"£", "$", "€", "¥", "yen", "hk$"}
TIME = {"minute", "working day", "month"}
PERIODS = {
    "hour": r"hour|hourly|小时",
    "day": r"(?:working )?day|night|daily|nightly|[天日晚夜]",
    "week": r"week|weekly|周|星期",
    "month": r"(?:calendar )?month|monthly|个?月",
    "quarter": r"quarter|quarterly|个?季度?",
    "year": r"(?:(?:calendar|tax|full|leave|financial|holiday) )?year|annum|annually|yearly|个?(?:自然|日历)?年",
    "mile": r"mile|英里",
    "km": r"km|kilomet(?:re|er)|公里",
}

_EDGE, _END = r"(?<![a-z])", r"(?![a-z])"
_DIGITS = r"\d{1,3}(?:,\d{3})+(?!\d)(?:\.\d{1,9})?|\d{1,18}(?:\.\d{1,9})?"
_WORD = f"(?:{'|'.join(sorted([*WORDS, 'dozen', 'hundred', 'thousand', 'million', 'billion'], key=len, reverse=True))})"
_CARDINAL = rf"(?!(?:{ORDINALS.replace(' ', '|')}){_END}){_WORD}"
_SPELLED = rf"{_EDGE}{_WORD}(?:(?:[ -]|(?<=hundred) and |(?<=thousand) and ){_CARDINAL}){{0,9}}{_END}"
_HAN = f"[{''.join(HAN_DIGITS)}十拾][{''.join(HAN_DIGITS)}十拾百佰千仟万萬亿]{{0,15}}"
_WHOLE = rf"\d{{1,4}}|{_HAN}"
_UNIT = "|".join(sorted(UNITS.values(), key=lambda names: "日元" not in names))
_CURRENCY = r"(?:us ?|hk)?\$|[£€¥]|(?<![a-z])(?:gbp|usd|eur|rmb|cny|jpy|hkd)|人民币"
# "25 paid days" is 25 days.
_BETWEEN = r"(?:(?:paid|unpaid|unused|full|whole|extra|more|further|additional|consecutive|continuous|clear|sick"
_BETWEEN += r"|annual|leave|holiday|vacation|remaining|or more|calendar(?! day)|(?<=half )an?) ){0,3}"
AMOUNT = re.compile(
    rf"(?:(?P<share>[百千万]|{_HAN})分之|(?P<currency>{_CURRENCY}) ?)?"
    rf"(?P<number>(?:{_DIGITS})(?: ?(?:hundred|thousand|[mb]illion|[百千]?[万萬亿]|[百千](?![米克]))|(?:k|m|bn){_END})?"
    rf"|{_SPELLED}|(?:{_HAN}|(?<=分之)百)(?:点[{''.join(HAN_DIGITS)}]+)?|{_EDGE}half{_END}|半)"
    rf"(?:st|nd|rd|th)?\)?(?P<half> and a half|个?半)?"
    rf"(?(currency)|(?:[ -]?{_BETWEEN}(?P<unit>{_UNIT}){_END}(?P<later>(?<=[年天])半| and a half)?"
    r"|(?P<measure>[人名次件份张折成家项级]))?)"
)
SINGLE = re.compile(
    r"(?:\b(?:within|for|after|of|is|least|than|to|gets?) an? |^an? )(hour|day|week|fortnight|month|year)\b"
    r"|\ban? (hour|day|week|fortnight|month|year)['’]s"
)
MULTIPLE = re.compile(r"\b(double|twice|triple)\b|(双)倍")
_MONTH = "|".join(MONTHS)
DATES = [
    re.compile(r"(?P<year>\d{4})[-/](?P<month>\d\d?)[-/](?P<day>\d\d?)(?!\d)"),
    re.compile(rf"(?<![\d.])(?P<day>\d\d?)(?:st|nd|rd|th)? (?:of )?(?P<month>{_MONTH})\b"),
    re.compile(rf"\b(?P<month>{_MONTH}) (?:the )?(?P<day>\d\d?)(?:st|nd|rd|th)?\b"),
    re.compile(rf"(?P<month>{_WHOLE}) ?月 ?(?P<day>{_WHOLE}) ?[日号]"),
    re.compile(rf"\b(?:in|of|by|until|from|to|before|after) (?P<month>{_MONTH})\b"),
    re.compile(rf"(?P<month>{_WHOLE})月"),
]
CLOCKS = [
    re.compile(r"(?<![\d.:])(?P<hour>\d\d?)(?:[:.](?P<minute>\d\d))? ?(?P<half>[ap])\.?m\b"),
    re.compile(r"(?<![\d.:])(?P<hour>\d\d?):(?P<minute>\d\d)(?!\d)"),
    re.compile(rf"(?P<half>下午|晚上)?(?P<hour>{_WHOLE})点(?![{''.join(HAN_DIGITS)}])(?P<minute>半)?"),
]
PERIOD = re.compile(
    rf"(?:\b(?:an?|per|each|every) |/ ?|每人?)(?P<name>{'|'.join(PERIODS.values())}){_END}(?!['’]s)"
    r"|\b(?P<adverb>hourly|daily|nightly|weekly|monthly|quarterly|annually|yearly)\b(?! (?:rate|pay|wage|salary|rest))"
)
WEEKDAY = re.compile(
    "(?<![每一两二三四五六七八九十\\d])(?:周|星期)[一二三四五六]|一次性|十分(?!钟)|[统唯同]一|(?<!分)之一"
)


@dataclass(frozen=True)
class Figure:
    value: Fraction
    # A key of UNITS, "date", "month name" or "clock", or empty for a bare number.
    unit: str = ""
    # What it is counted over, as in "£180 a night".
    period: str = ""
    start: int = 0
    end: int = 0

    @property
    def base(self) -> tuple[str, Fraction]:
        unit, factor = CONVERSIONS.get(self.unit, (self.unit, Fraction(1)))
        return unit, self.value * factor

    @property
    def kind(self) -> str:
        """Figures of one kind can be mistaken for each other."""
        unit = self.base[0]
        return "money" if unit in MONEY else "time" if unit in TIME else unit


def plain(text: str) -> str:
    """The text in which `figures_in` counts positions. It has the original's length."""
    folded = (unicodedata.normalize("NFKC", char).lower() for char in text)
    return "".join(
        " " if new.isspace() else new if len(new) == 1 else old for new, old in zip(folded, text, strict=True)
    )


def figures_in(text: str) -> list[Figure]:
    text = WEEKDAY.sub(lambda word: " " * len(word[0]), plain(text))
    readers = [(pattern, _date) for pattern in DATES] + [(pattern, _clock) for pattern in CLOCKS]
    found: list[Figure] = []
    for pattern, read in [*readers, (AMOUNT, _amount), (MULTIPLE, _multiple)]:
        for match in pattern.finditer(text):
            figures = [replace(figure, start=match.start(), end=match.end()) for figure in read(match)]
            if figures:
                found += figures
                text = text[: match.start()] + "\0" * len(match[0]) + text[match.end() :]
    for match in SINGLE.finditer(text):
        found.append(Figure(Fraction(1), match[1] or match[2], start=match.start(), end=match.end()))
        text = text[: match.start()] + "\0" * len(match[0]) + text[match.end() :]
    return _with_periods(sorted(found, key=lambda figure: figure.start), text)


def periods_in(text: str) -> set[str]:
    text = plain(text)
    named = {_name_in(PERIODS, match["name"] or match["adverb"]) for match in PERIOD.finditer(text)}
    return named | ({"year"} if re.search("annual|年[度假休]", text) else set())


def units_in(text: str) -> set[str]:
    """Also those that stand apart from any number, as in the heading of a table's column."""
    text = plain(text)
    return {unit for unit, names in UNITS.items() if re.search(f"{_EDGE}(?:{names}){_END}", text)}


def results_of(rule: Figure, given: Sequence[Figure]) -> Iterator[Figure]:
    """What arithmetic makes of a rule's figure and one or two of the asker's."""
    given = given[:6]
    for other in given:
        yield from _combined(rule, other)
    for first, second in permutations(given, 2):
        for step in _products(rule, first):
            yield from _combined(step, second)
        for step in _sums(rule, first):
            yield from _products(step, second)


def _combined(one: Figure, other: Figure) -> Iterator[Figure]:
    yield from _products(one, other)
    yield from _sums(one, other)


def _products(one: Figure, other: Figure) -> Iterator[Figure]:
    for amount, count in ((one, other), (other, one)):
        if count.kind == "times":
            yield Figure(amount.value * count.base[1], amount.unit, amount.period)
        elif count.kind in ("", "time", "mile", "km") and amount.unit and (amount.period or amount.kind != count.kind):
            # A rate times a count of its period is a total, and no longer a rate.
            yield Figure(amount.value * count.value, amount.unit)


def _sums(one: Figure, other: Figure) -> Iterator[Figure]:
    if one.unit and (not other.unit or one.base[0] == other.base[0]):
        addend = other.base[1] / Figure(Fraction(1), one.unit).base[1] if other.unit else other.value
        yield Figure(one.value + addend, one.unit, one.period)
        yield Figure(abs(one.value - addend), one.unit, one.period)


def _amount(match: re.Match[str]) -> list[Figure]:
    number, name = match["number"], match["currency"] or match["unit"]
    value = _value(number) + (Fraction(1, 2) if match["half"] or match["later"] else 0)
    if match["share"]:
        return [Figure(100 * value / (_value(match["share"]) or 1), "percent")]
    if name == "年" and value > 1000:
        return [Figure(value)]
    if name:
        return [Figure(value, _name_in(UNITS, name))]
    if number == "half":
        return [Figure(value, "times")]
    # Alone, these are more often part of a word or a phrase: "no one", "first ask", 一般.
    is_word = number in ("one", *ORDINALS.split()) or (len(number) == 1 and not number.isdecimal())
    return [] if is_word and (not match["measure"] or number == "一") else [Figure(value)]


def _multiple(match: re.Match[str]) -> list[Figure]:
    return [Figure(Fraction(3 if match[1] == "triple" else 2), "times")]


def _date(match: re.Match[str]) -> list[Figure]:
    parts = match.groupdict()
    month = Fraction(MONTHS.index(parts["month"]) + 1) if parts["month"] in MONTHS else _value(parts["month"])
    if not 1 <= month <= 12:
        return []
    figures = [Figure(month, "month name")]
    if parts.get("day"):
        figures.append(Figure(100 * month + _value(parts["day"]), "date"))
    if parts.get("year"):
        figures.append(Figure(_value(parts["year"])))
    return figures


def _clock(match: re.Match[str]) -> list[Figure]:
    hour, half = _value(match["hour"]), match.groupdict().get("half")
    if match["hour"] == "一" and not half:
        return []  # 一点 is "a little".
    if half:
        hour = hour % 12 + (0 if half == "a" else 12)
    minute = 30 if match["minute"] == "半" else int(match["minute"] or 0)
    return [Figure(60 * hour + minute, "clock")]


def _value(number: str) -> Fraction:
    if number in ("half", "半"):
        return Fraction(1, 2)
    if digits := re.match(_DIGITS, number):
        value = Fraction(digits[0].replace(",", ""))
        scale = number[digits.end() :].strip()
        for name in [scale] if scale in SCALES else scale:
            value *= SCALES[name]
        return value
    if number.isascii():
        return Fraction(_read_english(re.findall("[a-z]+", number)))
    whole, _, decimals = number.partition("点")
    return _read_chinese(whole) + Fraction(_read_chinese(decimals), 10 ** len(decimals))


def _read_english(words: list[str]) -> int:
    total = group = 0
    for word in words:
        scale = SCALES.get(word, 0)
        if scale >= 1000:
            total, group = total + (group or 1) * scale, 0
        elif scale:
            group = (group or 1) * scale
        else:
            group += WORDS.get(word, 0)
    return total + group


def _read_chinese(text: str) -> int:
    total = group = digits = 0
    for char in text:
        scale = SCALES.get(char, 0)
        if scale >= 10**4:
            total, group, digits = total + (group + digits or 1) * scale, 0, 0
        elif scale:
            group, digits = group + (digits or 1) * scale, 0
        else:
            digits = 10 * digits + HAN_DIGITS[char]
    if len(text) > 2 and text[-2] in SCALES:
        digits *= SCALES[text[-2]] // 10  # 两千五 is 2,500.
    return total + group + digits


def _with_periods(figures: list[Figure], text: str) -> list[Figure]:
    """Give each period to the nearest amount in its phrase. It follows its amount, but 每 comes first."""
    for match in PERIOD.finditer(text):
        amounts = [index for index, figure in enumerate(figures) if figure.kind not in ("date", "month name", "clock")]
        before = [
            i for i in amounts if figures[i].end <= match.start() and _joined(text, figures[i].end, match.start())
        ]
        after = [i for i in amounts if figures[i].start >= match.end() and _joined(text, match.end(), figures[i].start)]
        nearest = after[:1] + before[-1:] if match[0][0] == "每" else before[-1:] + after[:1]
        free = [index for index in nearest if not figures[index].period]
        if free:
            figures[free[0]] = replace(figures[free[0]], period=_name_in(PERIODS, match["name"] or match["adverb"]))
    return figures


def _joined(text: str, start: int, end: int) -> bool:
    return not re.search(r"[,;.。]| (?:and|but) ", text[start:end])


def _name_in(table: dict[str, str], written: str) -> str:
    return next(name for name, pattern in table.items() if re.fullmatch(pattern, written))
