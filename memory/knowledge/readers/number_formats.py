"""A cell's value as its number format shows it."""

import io
import re
from collections.abc import Iterable
from datetime import date, datetime, time, timedelta

import anydoc
from more_itertools import chunked
from openpyxl import Workbook
from openpyxl.cell import WriteOnlyCell

Formatted = tuple[float, str]
"""A number with its format."""
Moment = datetime | date | time | timedelta

_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|General|[Ee][+-]|.', re.IGNORECASE | re.DOTALL)
_CODES = re.compile(r'".*|\\.|\[.*|General|[Ee][+-]|[0-9#?.,%/@; ]', re.IGNORECASE | re.DOTALL)
# The library falls back on the bare number for a format that it cannot read, and this then goes missing.
_PROOF = "¦"
_DATE_TOKEN = re.compile(r'"[^"]*"|[\\_*].|\[[^\]]*\]|AM/PM|A/P|上午/下午|y+|m+|d+|h+|s+|a{3,4}|.', re.IGNORECASE)
# These follow the reader's computer, or leave open whether the day or the month comes first.
_REGIONAL_DATE = re.compile(r"^(?:\[\$-\w+\])?[md]{1,2}\W+[md]{1,2}\W+y|\[\$-(?:F800|x-sysdate)\]", re.IGNORECASE)


def show_numbers(numbers: Iterable[Formatted]) -> dict[Formatted, str]:
    """Leaves out any whose format cannot be read."""
    shown = {}
    for batch in chunked(numbers, 10_000):
        for number, text in zip(batch, _through_a_workbook(batch), strict=True):
            if _PROOF in text:
                shown[number] = " ".join(text.replace(_PROOF, "").split())
    return shown


def plain_number(number: float) -> str:
    """Excel's General format has room for ten digits of a fraction."""
    return f"{number:.15g}" if abs(number) >= 1e7 else f"{number:.10g}"


def show_text(text: str, pattern: str) -> str:
    sections = _sections(pattern)
    tokens = sections[3] if len(sections) > 3 else sections[-1]
    if len(sections) < 4 and "@" not in tokens:
        return text
    return "".join(text if token == "@" else _literal(token) for token in tokens)


def show_moment(moment: Moment, pattern: str) -> str:
    if isinstance(moment, timedelta):
        elapsed, clock = moment, _as_datetime(time()) + timedelta(seconds=round(moment.total_seconds()) % 86_400)
    else:
        elapsed, clock = timedelta(), _as_datetime(moment)
    if _REGIONAL_DATE.search(pattern) or not re.search("[ymdhs]", pattern.replace("General", ""), re.IGNORECASE):
        has_time = re.search("h", pattern, re.IGNORECASE)
        return clock.isoformat(" ", "seconds" if "ss" in pattern else "minutes") if has_time else str(clock.date())
    tokens = _DATE_TOKEN.findall("".join(_sections(pattern)[0]))
    codes = [token.lower() for token in tokens]
    fields = _date_fields(clock, elapsed, twelve_hours=not {"am/pm", "a/p", "上午/下午"}.isdisjoint(codes))
    return "".join(fields.get(_with_minutes(codes, index)) or _literal(token) for index, token in enumerate(tokens))


def _through_a_workbook(numbers: list[Formatted]) -> list[str]:
    """The library formats only what it reads from a file."""
    workbook, file = Workbook(write_only=True), io.BytesIO()
    sheet = workbook.create_sheet()
    patterns = {pattern: _spelled_out(pattern) for pattern in {pattern for _, pattern in numbers}}
    for number, pattern in numbers:
        cell = WriteOnlyCell(sheet, number)
        cell.number_format = patterns[pattern]
        sheet.append([cell, "."])
    workbook.save(file)
    table = anydoc.to_document(file.getvalue(), "xlsx").blocks[-1].table
    assert table
    cells = [row[0].cell.blocks if row[0].cell else [] for row in table.grid]
    return ["".join(part.text or "" for block in blocks for part in block.content or []) for blocks in cells]


def _spelled_out(pattern: str) -> str:
    """The format without padding, and with quotation marks round the units that Excel lets stand bare."""
    sections = []
    for tokens in _sections(pattern)[:3]:
        kept = [token for token in tokens if token[0] not in "_*" and not token.lower().startswith("[dbnum")]
        if "@" not in kept:
            sections.append("".join(token if _CODES.fullmatch(token) else f"\\{token}" for token in kept))
    return ";".join(f'{section}"{_PROOF}"' for section in sections or ["General"])


def _sections(pattern: str) -> list[list[str]]:
    sections: list[list[str]] = [[]]
    for token in _TOKEN.findall(pattern):
        if token == ";":
            sections.append([])
        else:
            sections[-1].append(token)
    return sections


def _literal(token: str) -> str:
    return "" if token[0] in "_*[" else token.strip('"').removeprefix("\\")


def _as_datetime(moment: datetime | date | time) -> datetime:
    if isinstance(moment, datetime):
        return moment
    return datetime.combine(date(1900, 1, 1), moment) if isinstance(moment, time) else datetime.combine(moment, time())


def _with_minutes(codes: list[str], index: int) -> str:
    """An m is the month, unless it follows hours or comes before seconds."""
    before = [code.strip("[") for code in codes[:index] if code.strip("[")[:1] in tuple("ymdhs")]
    after = [code for code in codes[index + 1 :] if code[0] in "ymdhs"]
    is_minute = (before and before[-1][0] == "h") or (after and after[0][0] == "s")
    return codes[index].replace("m", "n") if is_minute and codes[index] in ("m", "mm") else codes[index]


def _date_fields(clock: datetime, elapsed: timedelta, *, twelve_hours: bool) -> dict[str, str]:
    seconds = round(elapsed.total_seconds())
    hour = (clock.hour - 1) % 12 + 1 if twelve_hours else clock.hour
    numbers = {"m": clock.month, "d": clock.day, "h": hour, "n": clock.minute, "s": clock.second}
    totals = {"h": seconds // 3600, "m": seconds // 60, "s": seconds}
    weekday, is_morning = "一二三四五六日"[clock.weekday()], clock.hour < 12
    return {
        **{code * width: f"{number:0{width}}" for code, number in numbers.items() for width in (1, 2)},
        **{f"[{code * width}]": f"{number:0{width}}" for code, number in totals.items() for width in (1, 2)},
        **{code: clock.strftime(form) for code, form in {"y": "%y", "yy": "%y", "yyy": "%Y", "yyyy": "%Y"}.items()},
        **{code: clock.strftime(form) for code, form in {"mmm": "%b", "mmmm": "%B", "ddd": "%a", "dddd": "%A"}.items()},
        **dict.fromkeys(("am/pm", "a/p"), "AM" if is_morning else "PM"),
        "上午/下午": "上午" if is_morning else "下午",
        "mmmmm": clock.strftime("%B")[0],
        "aaa": weekday,
        "aaaa": f"星期{weekday}",
    }
