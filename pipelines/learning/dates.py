"""Resolves "tomorrow" and 下周 against the day on which they were said, so that a fact means the same later."""

import calendar
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date, timedelta

from dateutil.relativedelta import relativedelta

from memory.search.tokens import simplified

DAYS = {"day after tomorrow": 2, "day before yesterday": -2, "tomorrow": 1, "yesterday": -1, "today": 0, "tonight": 0}
DAYS |= {"大后天": 3, "后天": 2, "前天": -2, "明天": 1, "昨天": -1, "今天": 0}
STEPS = {"next": 1, "last": -1, "this": 0, "下": 1, "明": 1, "上": -1, "去": -1, "这": 0, "本": 0, "今": 0}
UNITS = {"天": "day", "周": "week", "星期": "week", "月": "month", "年": "year"}
WEEKDAYS = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"]
COUNTS = dict(zip(["a", "two", "three", "four", "five", "six"], range(1, 7), strict=True))
COUNTS |= dict(zip("一两三四五六七八九十", range(1, 11), strict=True))

_COUNT = rf"\d{{1,3}}|{'|'.join(COUNTS)}"
NAMED = re.compile(rf"(?<![a-z])(?:{'|'.join(DAYS)})(?![a-z])")
STEPPED = re.compile(
    rf"(?<!the )\b(next|last|this) (week|month|year|{'|'.join(WEEKDAYS)})\b"
    r"|(?<![上下])([上下这本])个?(?:(周|星期)([一二三四五六日天])?|(月))|(?<![过失])([明去今])(年)"
)
COUNTED = re.compile(
    rf"\bin ({_COUNT}) (day|week|month|year)s?\b|\b({_COUNT}) (day|week|month|year)s? (ago)\b"
    rf"|(?<![\d十])({_COUNT})个?(天|周|星期|(?<=个)月|年)以?([前后])"
)


@dataclass(frozen=True)
class Resolved:
    # Where its words end in the text.
    end: int
    first: date
    last: date
    label: str


def with_dates(text: str, *, said_on: date) -> str:
    """The text with the date after each relative one: "I fly tomorrow (2027-01-01)"."""
    for each in sorted(_resolve(text, said_on), key=lambda each: -each.end):
        text = f"{text[: each.end]} ({each.label}){text[each.end :]}"
    return text


def names_day(text: str, day: date, *, said_on: date) -> bool:
    """Whether the text speaks of this day, or of its month or year. A period also names the day after it."""
    if any(each.first <= day <= each.last + timedelta(days=1) for each in _resolve(text, said_on)):
        return True
    months = f"{calendar.month_name[day.month]}|{calendar.month_abbr[day.month]}|{WEEKDAYS[day.weekday()]}"
    is_near = abs((day - said_on).days) <= 366
    in_words = is_near and re.search(rf"\b(?:{months})\b|(?<!\d){day.month}月", text, re.IGNORECASE)
    return bool(in_words or re.search(rf"(?<!\d){day.year}(?!\d)", text))


def _resolve(text: str, today: date) -> Iterator[Resolved]:
    # Simplifying and lowering keep each character in its place, so the positions hold for the original.
    written, text = text, "".join(character.lower()[0] for character in simplified(text))
    for match in NAMED.finditer(text):
        # A capital inside a sentence makes a name, as in "USA Today".
        if re.fullmatch(r"\w [A-Z]", written[max(match.start() - 2, 0) : match.start() + 1]):
            continue
        yield _period(match.end(), today + timedelta(days=DAYS[match[0]]), "day")
    for match in STEPPED.finditer(text):
        word, unit, *weekday = filter(None, match.groups())
        if unit in WEEKDAYS:
            yield _english_weekday(match.end(), today, STEPS[word], WEEKDAYS.index(unit))
        elif weekday:
            days = min("一二三四五六日天".index(weekday[0]), 6) - today.weekday()
            yield _period(match.end(), today + timedelta(weeks=STEPS[word], days=days), "day")
        else:
            unit = UNITS.get(unit, unit)
            yield _period(match.end(), _shifted(today, STEPS[word], unit), unit)
    for match in COUNTED.finditer(text):
        count, unit, *direction = filter(None, match.groups())
        # "I read it in two days" and "three years after I joined" count from no particular day.
        if not direction and not re.search(r"\b(?:will|am|is|starts?|leaves?|ends?|moves?)\b|'ll|'m", text):
            continue
        steps = (COUNTS.get(count) or int(count)) * (-1 if direction in (["ago"], ["前"]) else 1)
        unit = UNITS.get(unit, unit)
        yield _period(match.end(), _shifted(today, steps, unit), "day" if unit == "week" else unit)


def _english_weekday(end: int, today: date, step: int, weekday: int) -> Resolved:
    """To some, "next Friday" is the coming one, and to others that of next week. Where those differ, both are given."""
    by_week = today + timedelta(weeks=step, days=weekday - today.weekday())
    sign = step or 1
    nearest = today + timedelta(days=sign * ((sign * (weekday - today.weekday())) % 7 or 7 * abs(step)))
    days = sorted({by_week, nearest})
    return Resolved(end, days[0], days[-1], " or ".join(map(str, days)))


def _shifted(day: date, steps: int, unit: str) -> date:
    return day + relativedelta(**{f"{unit}s": steps})  # type: ignore[arg-type]


def _period(end: int, day: date, unit: str) -> Resolved:
    monday = day - timedelta(days=day.weekday())
    first = {"day": day, "week": monday, "month": day.replace(day=1), "year": day.replace(month=1, day=1)}[unit]
    last = _shifted(first, 1, unit) - timedelta(days=1)
    labels = {"day": f"{first}", "week": f"{first} – {last}", "month": f"{first:%Y-%m}", "year": f"{first.year}"}
    return Resolved(end, first, last, labels[unit])
