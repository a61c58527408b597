"""The figures in a text, each with its unit and period, however they are written: 25, twenty-five or 二十五.

Dates are read first, then times of day, fractions and amounts. Each is blanked once it is read, so no digit counts
twice. Every repetition in a pattern has a bound, which keeps the work in line with the length of the text.
"""

import math
import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator, Sequence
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
DENOMINATORS = {word: WORDS[word] for word in ORDINALS.split()[2:]} | {"quarter": 4}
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
    "month": r"months?|个月|(?<![^半])月",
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
_DIGITS = r"\d{1,3}(?:,\d{3}){1,6}(?!\d)(?:\.\d{1,9})?|\d{1,18}(?:\.\d{1,9})?|(?<![^ £$€¥])\.\d{1,9}"
_CURRENCY = r"(?:us ?|hk)?\$|[£€¥]|(?<![a-z])(?:gbp|usd|eur|rmb|cny|jpy|hkd)|人民币"
# English numbers follow their grammar, so that "two twenty-minute breaks" holds two of them, and not 22.
_ONE_TO_NINE = f"(?:{'|'.join(SMALL.split()[1:10])}){_END}"
_TENS = f"(?:{TENS.replace(' ', '|')}){_END}"
_TO_99 = f"(?>{_TENS}(?:[ -]{_ONE_TO_NINE})?|(?:{SMALL.replace(' ', '|')}){_END})"
_HUNDRED = f"(?:hundred|dozen){_END}"
_THOUSAND = f"(?:thousand|million|billion){_END}"
# The lookaheads part "between one hundred and two hundred" at its "and".
_TO_999 = f"(?>(?:{_TO_99}[ -])?{_HUNDRED}(?:(?:[ -]| and ){_TO_99}(?! {_HUNDRED}))?|{_TO_99})"
_THOUSANDS = f"{_THOUSAND}(?:[ -]{_TO_999}| and {_TO_999}(?! {_THOUSAND}))?"
_ORDINAL = f"(?:{_TENS}-)?(?:{ORDINALS.replace(' ', '|')}){_END}(?! (?:{_CURRENCY}))"
_SPELLED = f"{_EDGE}(?:{_ORDINAL}|(?:{_TO_999}|{_THOUSANDS})(?:[ -]{_THOUSANDS}){{0,3}})"
_HAN_DIGIT = "".join(HAN_DIGITS)
# 千米 and 千克 are units, unless the 千 is needed by a number such as 一万五千.
_HAN = f"[{_HAN_DIGIT}十拾](?:[{_HAN_DIGIT}十拾百佰仟万萬亿]|千(?![米克])|(?<=[万萬].)千){{0,31}}"
_HAN_SCALE = "(?:[百千]?[万萬亿]|[百千](?![米克]))"
_WHOLE = rf"\d{{1,4}}|{_HAN}"
_UNIT = "|".join(sorted(UNITS.values(), key=lambda names: "日元" not in names))
# "25 paid days" is 25 days.
_BETWEEN = r"(?:(?:paid|unpaid|unused|full|whole|extra|more|further|additional|consecutive|continuous|clear|sick"
_BETWEEN += r"|annual|leave|holiday|vacation|remaining|or more|calendar(?! day)|(?<=half )an?) ){0,3}"
_ITS_UNIT = rf"{_BETWEEN}(?P<unit>{_UNIT}){_END}"
# In "5 £10 vouchers", the sign belongs to the number after it.
_NO_PRICE_NEXT = rf"(?! (?:{_CURRENCY})\d)"
AMOUNT = re.compile(
    rf"(?:(?P<share>[百千万]|{_HAN})分之|(?P<currency>{_CURRENCY}) ?)?"
    rf"(?P<number>(?:{_DIGITS})(?: ?(?:hundred|thousand|[mb]illion|{_HAN_SCALE})|(?:k|m|bn){_END})?"
    rf"|{_SPELLED}|(?:{_HAN}|(?<=分之)百)(?:点[{_HAN_DIGIT}]{{1,9}}{_HAN_SCALE}?)?|{_EDGE}half{_END}|半)"
    rf"(?:st|nd|rd|th)?\)?(?P<half> and a half|个?半)?"
    rf"(?(currency)|(?:{_NO_PRICE_NEXT}[ -]?{_ITS_UNIT}"
    r"(?P<later>(?<=[年天])半| and a half)?"
    r"|(?P<measure>[人名次件份张折成家项级]))?)"
)
_PART = "|".join(DENOMINATORS)
_FRACTION_UNIT = rf"(?:{_NO_PRICE_NEXT} ?(?:(?:of )?an? )?{_ITS_UNIT})?"
FRACTIONS = [
    re.compile(
        r"(?<![\d/.,])(?:(?P<whole>\d{1,3}) )?(?P<count>\d\d?)/(?P<part>1[0-2]|[2-9])(?![\d/]|\.\d)" + _FRACTION_UNIT
    ),
    re.compile(r"(?:(?<![\d/.,])(?P<whole>\d{1,3}) ?)?(?P<sign>[¼-¾⅐-⅞])" + _FRACTION_UNIT),
    # "A third party" and "three quarters in a row" hold no fraction, so such words need a hyphen or an "of".
    re.compile(
        rf"{_EDGE}(?:(?P<whole>{_TO_99}|\d{{1,3}}) and )?(?P<count>an?|{_ONE_TO_NINE})"
        rf"(?=-| (?:{_PART})s? of\b| (?!quarter)(?:{_PART})(?:s\b| ?[,.;)]|$))[ -](?P<part>{_PART})s?(?![a-z-])"
        + _FRACTION_UNIT
    ),
]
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
    re.compile(rf"(?P<half>下午|晚上)?(?P<hour>{_WHOLE})点(?![{_HAN_DIGIT}])(?P<minute>半)?"),
]
PERIOD = re.compile(
    rf"(?:\b(?:an?|per|each|every) |/ ?|每人?)(?P<name>{'|'.join(PERIODS.values())}){_END}(?!['’]s)"
    r"|\b(?P<adverb>hourly|daily|nightly|weekly|monthly|quarterly|annually|yearly)\b(?! (?:rate|pay|wage|salary|rest))"
)
# Weekdays and other words that hold a numeral and are no figure.
NO_FIGURE = re.compile(
    "(?<![每一两二三四五六七八九十\\d])(?:周|星期)[一二三四五六]"
    "|一次性|十分(?![钟之])|(?<![系传])统一|唯一|(?<!合)同一|(?<!分)之一"
)
PHRASE_BREAK = re.compile(r"(?=([,;.。]| (?:and|but) ))")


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
    text = NO_FIGURE.sub(lambda word: " " * len(word[0]), plain(text))
    readers = [(pattern, _date) for pattern in DATES] + [(pattern, _clock) for pattern in CLOCKS]
    readers += [(pattern, _fraction) for pattern in FRACTIONS]
    found: list[Figure] = []
    for pattern, read in [*readers, (AMOUNT, _amount), (MULTIPLE, _multiple), (SINGLE, _single)]:
        figures, text = _take(pattern, read, text)
        found += figures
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


def _take(
    pattern: re.Pattern[str], read: Callable[[re.Match[str]], list[Figure]], text: str
) -> tuple[list[Figure], str]:
    """The figures that the pattern finds, and the text with them blanked."""
    found: list[Figure] = []

    def blank(match: re.Match[str]) -> str:
        figures = read(match)
        found.extend(replace(figure, start=match.start(), end=match.end()) for figure in figures)
        return "\0" * len(match[0]) if figures else match[0]

    return found, pattern.sub(blank, text)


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


def _fraction(match: re.Match[str]) -> list[Figure]:
    """Without a unit, it is a share of something, as "half" and a percentage are."""
    if sign := match.groupdict().get("sign"):
        value = Fraction(unicodedata.numeric(sign)).limit_denominator(10)
    else:
        count = Fraction(1) if match["count"] in ("a", "an") else _value(match["count"])
        value = count / (DENOMINATORS.get(match["part"]) or int(match["part"]))
    if not 0 < value < 1:
        return []
    whole = _value(match["whole"]) if match["whole"] else 0
    if match["unit"]:
        return [Figure(whole + value, _name_in(UNITS, match["unit"]))]
    return [Figure(whole + value, "" if whole else "times")]


def _multiple(match: re.Match[str]) -> list[Figure]:
    return [Figure(Fraction(3 if match[1] == "triple" else 2), "times")]


def _single(match: re.Match[str]) -> list[Figure]:
    return [Figure(Fraction(1), match[1] or match[2])]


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
        return Fraction(digits[0].replace(",", "")) * _scale(number[digits.end() :].strip())
    if number.isascii():
        return Fraction(_read_english(re.findall("[a-z]+", number)))
    whole, _, rest = number.partition("点")
    decimals = rest.rstrip("百千万萬亿")
    value = _read_chinese(whole) + Fraction(_read_chinese(decimals), 10 ** len(decimals))
    return value * _scale(rest.removeprefix(decimals))


def _scale(written: str) -> int:
    """What "million" or 千万 multiplies by. No word multiplies by 1."""
    return SCALES.get(written) or math.prod(SCALES[char] for char in written)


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
        if char == "亿":
            # All that comes before it counts in this unit, as in 一万亿.
            total, group, digits = (total + group + digits or 1) * scale, 0, 0
        elif scale == 10**4:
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
    amounts = [index for index, figure in enumerate(figures) if figure.kind not in ("date", "month name", "clock")]
    ends = [figures[index].end for index in amounts]
    breaks = [match.span(1) for match in PHRASE_BREAK.finditer(text)]
    for match in PERIOD.finditer(text):
        passed = bisect_right(ends, match.start())
        before = [i for i in amounts[max(passed - 1, 0) : passed] if _unbroken(breaks, figures[i].end, match.start())]
        after = [i for i in amounts[passed : passed + 1] if _unbroken(breaks, match.end(), figures[i].start)]
        nearest = after + before if match[0][0] == "每" else before + after
        free = [index for index in nearest if not figures[index].period]
        if free:
            figures[free[0]] = replace(figures[free[0]], period=_name_in(PERIODS, match["name"] or match["adverb"]))
    return figures


def _unbroken(breaks: list[tuple[int, int]], start: int, end: int) -> bool:
    """Whether none of the breaks between phrases lies within this span."""
    following = bisect_left(breaks, (start, start))
    return following == len(breaks) or breaks[following][1] > end


def _name_in(table: dict[str, str], written: str) -> str:
    return next(name for name, pattern in table.items() if re.fullmatch(pattern, written))
