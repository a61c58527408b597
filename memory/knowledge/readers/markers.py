"""Finds the number that opens a line, and compares such numbers. To read another style, add a row to `STYLES`."""

import re
from dataclasses import dataclass, replace
from enum import IntEnum

from memory.knowledge.numbering import CHINESE, INSERTION, ROMAN, WORD, read_insertion, read_letters, read_number
from memory.knowledge.prose import HAN, is_title

Number = tuple[tuple[int, int], ...]
"""Each part with its insertion: 4.5A is ((4, 0), (5, 1))."""

_PART = r"\d{1,5}(?:[A-Z]{1,2}|[a-z])?"
_DOTTED = rf"{_PART}(?:[.-]{_PART}){{0,6}}"
_DECIMAL = r"\d{1,3}[A-Z]?(?:[.．]\d{1,3}[A-Z]?){0,7}"
_ANY = rf"(?P<number>{_DOTTED}|{WORD}|{ROMAN}|[A-Z])(?:(?:-| ?(?={INSERTION}))(?P<inserted>{INSERTION}|[A-Z]))?"
_BRACKETED = rf"(?P<bracket>\()?{_ANY}(?(bracket)\))"
_HAN_NUMBER = rf"(?P<number>{CHINESE}|\d{{1,5}})"
_THAI_NUMBER = rf"(?P<number>{_DECIMAL}|\d{{4}})(?:(?:/| ?(?={INSERTION}))(?P<inserted>{INSERTION}|\d{{1,3}}))?"

_SEPARATOR = re.compile(
    r"\.?[ \t]?[—–][ \t]?|[.:]?[ \t]-[ \t]|[.:\]](?:[ \t]|$|(?=[A-Z(])|(?=[^\x00-\x7f]))"
    r"|[．、：] ?|[ \t]|$"
)
# A label that is set in a column of its own may go on past its number, as 4.5.1.(2) and 4.5.Guidance.1 do.
_QUALIFIERS = re.compile(
    r"(?:\.?\(\w{1,4}\)[\w().]{0,20} ?|\.[A-Za-z][\w ().-]{0,70})\t"
    r"|\.(?:\(\w{1,4}\)|[A-Z][a-z]{1,20}\.\d{1,3})\.?(?: |$)"
)
_HAN = re.compile(f"[{HAN}]")


class NumberRole(IntEnum):
    ANNEX = 1
    DIVISION = 2
    """Groups provisions, as a chapter does."""
    PROVISION = 3
    """What people cite, named by a word or a sign."""
    BARE = 4
    """A number alone. It may number the document's clauses, or only a list inside one."""


@dataclass(frozen=True, eq=False)
class Style:
    name: str
    role: NumberRole
    pattern: re.Pattern[str]
    """Matches the label. Its groups are `number` and, for a clause put in later, `inserted`."""
    spaced: bool = True
    """Whether a space or punctuation must follow the label. Chinese often has none."""
    whole: bool = False
    """Whether nothing numbered inside the clause is split from it."""
    minor: bool = False
    """Whether the style nearly always numbers the items of a clause."""


def _chinese(unit: str, role: NumberRole, *, whole: bool = False) -> Style:
    pattern = rf"[【\[]?第 ?{_HAN_NUMBER} ?(?:{unit})(?:[之の](?P<inserted>{CHINESE}|\d{{1,2}}))?[】\]]?"
    return Style(unit, role, re.compile(pattern), spaced=False, whole=whole)


def _english(words: str, role: NumberRole) -> Style:
    return Style(
        words, role, re.compile(rf"(?=[A-Z])(?i:{words}) ?(?<![A-Za-z](?=[A-Za-z])){_BRACKETED}(?![A-Za-z\d])")
    )


def _thai(word: str, role: NumberRole, *, whole: bool = False) -> Style:
    return Style(word, role, re.compile(rf"{word}(?:ที่)? ?{_THAI_NUMBER}(?!\d)"), whole=whole)


DECIMAL = Style("4.5.1", NumberRole.BARE, re.compile(rf"(?P<number>{_DECIMAL})(?![.．]?\d)"))

STYLES = (
    _chinese("条|條", NumberRole.PROVISION, whole=True),
    _chinese("编|編|篇", NumberRole.DIVISION),
    _chinese("分编|分編", NumberRole.DIVISION),
    _chinese("部分", NumberRole.DIVISION),
    _chinese("章", NumberRole.DIVISION),
    _chinese("节|節", NumberRole.DIVISION),
    Style("附件", NumberRole.ANNEX, re.compile(rf"附 ?[件表录錄] ?(?P<number>{CHINESE}|\d{{1,3}}|[A-Z])?")),
    Style("附则", NumberRole.ANNEX, re.compile("附 ?[则則]$")),
    _english(r"article|art\.", NumberRole.PROVISION),
    _english(r"section|sec\.", NumberRole.PROVISION),
    _english("rule", NumberRole.PROVISION),
    _english("regulation", NumberRole.PROVISION),
    _english("clause", NumberRole.PROVISION),
    *(
        _english(word, NumberRole.DIVISION)
        for word in ("book", "title", "subtitle", "part", "subpart", "chapter", "subchapter", "division", "subdivision")
    ),
    _english("annex|annexure|appendix|app|schedule|exhibit|attachment", NumberRole.ANNEX),
    Style("ANNEX", NumberRole.ANNEX, re.compile("(?:ANNEX|APPENDIX|SCHEDULE|Annex|Appendix)$")),
    Style("§ 1", NumberRole.PROVISION, re.compile(rf"\[?§§? ?(?P<number>{_DOTTED})(?![A-Za-z\d])"), whole=True),
    Style("1 §", NumberRole.PROVISION, re.compile(r"(?P<number>\d{1,4}) ?(?P<inserted>[a-z])?\.? ?§"), whole=True),
    _thai("มาตรา", NumberRole.PROVISION, whole=True),
    _thai("ข้อ", NumberRole.PROVISION, whole=True),
    *(_thai(word, NumberRole.DIVISION) for word in ("บรรพ", "ภาค", "ลักษณะ", "หมวด", "ส่วน")),
    Style("一、", NumberRole.BARE, re.compile(rf"(?P<number>{CHINESE}) ?[、．.]"), spaced=False),
    Style("（一）", NumberRole.BARE, re.compile(rf"[(（] ?(?P<number>{CHINESE}) ?[)）]"), spaced=False),
    Style("(1)", NumberRole.BARE, re.compile(r"[(（](?P<number>\d{1,3})[)）]"), spaced=False, minor=True),
    Style("1)", NumberRole.BARE, re.compile(r"(?P<number>\d{1,4})[)）]"), spaced=False),
    DECIMAL,
    Style("A.1", NumberRole.BARE, re.compile(r"(?P<number>[A-Z]\.?\d{1,3}(?:\.\d{1,3}){1,5}|[A-Z]\.\d{1,3})(?!\.?\d)")),
    Style("I.", NumberRole.BARE, re.compile(rf"(?=[IVX])(?P<number>{ROMAN})(?=\.)")),
    Style("A.", NumberRole.BARE, re.compile(r"(?P<number>[A-Z])(?=\.)"), minor=True),
)


@dataclass(frozen=True, slots=True)
class Marker:
    """A number at the start of a line. Whether it opens a clause is decided later."""

    style: Style
    label: str
    number: Number
    qualifiers: tuple[str, ...]
    separator: str
    rest: str

    @property
    def is_first(self) -> bool:
        return _starts_a_count(self.number)

    def follows(self, earlier: "Marker") -> bool:
        """Whether this could be the very next number: 4.5.2, 4.5.1A, 4.5.1.1, 4.6 or 5.1 after 4.5.1."""
        parts = zip(earlier.number, self.number, strict=False)
        for depth, ((old, old_insertion), (new, insertion)) in enumerate(parts):
            if (old, old_insertion) != (new, insertion):
                steps = (new, insertion) in {(old + 1, 0), (old, old_insertion + 1)}
                return steps and _starts_a_count(self.number[depth + 1 :])
        return len(self.number) > len(earlier.number) and _starts_a_count(self.number[len(earlier.number) :])

    def extends(self, parent: "Marker") -> bool:
        """Whether this number is a subdivision of the other, as 4.5.1 is of 4.5."""
        mine, theirs = (*self.number, *self.qualifiers), (*parent.number, *parent.qualifiers)
        return len(mine) > len(theirs) and mine[: len(theirs)] == theirs


def find_marker(text: str) -> Marker | None:
    for style in STYLES:
        match = style.pattern.match(text)
        marker = _read_marker(style, match) if match else None
        if marker:
            return marker
    return None


def qualify(marker: Marker, previous: Marker | None) -> Marker:
    """After 4.5, "4.5.Guidance" is one label. After 4.4, it is 4.5 with its title."""
    repeats = previous is not None and previous.number == marker.number
    if not (repeats and marker.separator == "." and marker.rest and is_title(marker.rest)):
        return marker
    return replace(marker, label=f"{marker.label}.{marker.rest}", qualifiers=(marker.rest,), rest="")


def _read_marker(style: Style, match: re.Match[str]) -> Marker | None:
    text, end = match.string, match.end()
    label, qualifiers = match[0].strip("【】[]"), ""
    qualified = _QUALIFIERS.match(text, end) if style.spaced else None
    if qualified:
        qualifiers, separator, end = qualified[0].strip(" .\t"), "\t", qualified.end()
        label += qualified[0].rstrip(" .\t")
    elif separated := _SEPARATOR.match(text, end):
        separator, end = separated[0], separated.end()
    elif not style.spaced or (style.role is NumberRole.BARE and _HAN.match(text, end)):
        separator = ""
    else:
        return None
    if _HAN.search(label):
        label = label.replace(" ", "")
    parts = tuple(part.strip() for part in re.findall(r"[^.()]+", qualifiers))
    return Marker(style, label, _read_parts(style, match), parts, separator, text[end:].lstrip())


def _read_parts(style: Style, match: re.Match[str]) -> Number:
    groups = match.groupdict()
    written = re.findall(r"\d+[A-Za-z]*|[^\d.．-]+", groups.get("number") or "1")
    parts = [_read_part(part, style) for part in written]
    if inserted := groups.get("inserted"):
        parts[-1] = (parts[-1][0], read_insertion(inserted))
    return tuple(parts)


def _read_part(part: str, style: Style) -> tuple[int, int]:
    if digits := re.match(r"\d+", part):
        return int(digits[0]), read_letters(part[digits.end() :])
    # A lone C or L is far more often the third or twelfth letter than a Roman hundred or fifty.
    is_roman = re.fullmatch(ROMAN, part) and part not in "CL" and not style.name.startswith("A.")
    if part.isascii() and len(part) == 1 and not is_roman:
        return read_letters(part), 0
    return read_number(part), 0


def _starts_a_count(number: Number) -> bool:
    return all(value <= 1 and not insertion for value, insertion in number)
