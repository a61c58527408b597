"""The table of numbering styles. To read another style, add a row."""

import re
from dataclasses import dataclass
from enum import IntEnum

from memory.knowledge.numbering.numerals import CHINESE, INSERTION, ROMAN, WORD


class Role(IntEnum):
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
    role: Role
    pattern: re.Pattern[str]
    """Matches the label. Its groups are `number` and, for a clause put in later, `inserted`."""
    spaced: bool = True
    """Whether a space or punctuation must follow the label. Chinese often has none."""
    whole: bool = False
    """Whether nothing numbered inside the clause is split from it."""
    minor: bool = False
    """Whether the style nearly always numbers the items of a clause."""


_PART = r"\d{1,5}(?:[A-Z]{1,2}|[a-z])?"
_DOTTED = rf"{_PART}(?:[.-]{_PART}){{0,6}}"
_DECIMAL = r"\d{1,3}[A-Z]?(?:[.．]\d{1,3}[A-Z]?){0,7}"
_ANY = rf"(?P<number>{_DOTTED}|{WORD}|{ROMAN}|[A-Z])(?:(?:-| ?(?={INSERTION}))(?P<inserted>{INSERTION}|[A-Z]))?"
_BRACKETED = rf"(?P<bracket>\()?{_ANY}(?(bracket)\))"
_HAN_NUMBER = rf"(?P<number>{CHINESE}|\d{{1,5}})"
_THAI_NUMBER = rf"(?P<number>{_DECIMAL}|\d{{4}})(?:(?:/| ?(?={INSERTION}))(?P<inserted>{INSERTION}|\d{{1,3}}))?"


def _chinese(unit: str, role: Role, *, whole: bool = False) -> Style:
    pattern = rf"[【\[]?第 ?{_HAN_NUMBER} ?(?:{unit})(?:[之の](?P<inserted>{CHINESE}|\d{{1,2}}))?[】\]]?"
    return Style(unit, role, re.compile(pattern), spaced=False, whole=whole)


def _english(words: str, role: Role) -> Style:
    return Style(
        words, role, re.compile(rf"(?=[A-Z])(?i:{words}) ?(?<![A-Za-z](?=[A-Za-z])){_BRACKETED}(?![A-Za-z\d])")
    )


def _thai(word: str, role: Role, *, whole: bool = False) -> Style:
    return Style(word, role, re.compile(rf"{word}(?:ที่)? ?{_THAI_NUMBER}(?!\d)"), whole=whole)


DECIMAL = Style("4.5.1", Role.BARE, re.compile(rf"(?P<number>{_DECIMAL})(?![.．]?\d)"))

STYLES = (
    _chinese("条|條", Role.PROVISION, whole=True),
    _chinese("编|編|篇", Role.DIVISION),
    _chinese("分编|分編", Role.DIVISION),
    _chinese("部分", Role.DIVISION),
    _chinese("章", Role.DIVISION),
    _chinese("节|節", Role.DIVISION),
    Style("附件", Role.ANNEX, re.compile(rf"附 ?[件表录錄] ?(?P<number>{CHINESE}|\d{{1,3}}|[A-Z])?")),
    Style("附则", Role.ANNEX, re.compile("附 ?[则則]$")),
    _english(r"article|art\.", Role.PROVISION),
    _english(r"section|sec\.", Role.PROVISION),
    _english("rule", Role.PROVISION),
    _english("regulation", Role.PROVISION),
    _english("clause", Role.PROVISION),
    *(
        _english(word, Role.DIVISION)
        for word in ("book", "title", "subtitle", "part", "subpart", "chapter", "subchapter", "division", "subdivision")
    ),
    _english("annex|annexure|appendix|app|schedule|exhibit|attachment", Role.ANNEX),
    Style("ANNEX", Role.ANNEX, re.compile("(?:ANNEX|APPENDIX|SCHEDULE|Annex|Appendix)$")),
    Style("§ 1", Role.PROVISION, re.compile(rf"\[?§§? ?(?P<number>{_DOTTED})(?![A-Za-z\d])"), whole=True),
    Style("1 §", Role.PROVISION, re.compile(r"(?P<number>\d{1,4}) ?(?P<inserted>[a-z])?\.? ?§"), whole=True),
    _thai("มาตรา", Role.PROVISION, whole=True),
    _thai("ข้อ", Role.PROVISION, whole=True),
    *(_thai(word, Role.DIVISION) for word in ("บรรพ", "ภาค", "ลักษณะ", "หมวด", "ส่วน")),
    Style("一、", Role.BARE, re.compile(rf"(?P<number>{CHINESE}) ?[、．.]"), spaced=False),
    Style("（一）", Role.BARE, re.compile(rf"[(（] ?(?P<number>{CHINESE}) ?[)）]"), spaced=False),
    Style("(1)", Role.BARE, re.compile(r"[(（](?P<number>\d{1,3})[)）]"), spaced=False, minor=True),
    Style("1)", Role.BARE, re.compile(r"(?P<number>\d{1,4})[)）]"), spaced=False),
    DECIMAL,
    Style("A.1", Role.BARE, re.compile(r"(?P<number>[A-Z]\.?\d{1,3}(?:\.\d{1,3}){1,5}|[A-Z]\.\d{1,3})(?!\.?\d)")),
    Style("I.", Role.BARE, re.compile(rf"(?=[IVX])(?P<number>{ROMAN})(?=\.)")),
    Style("A.", Role.BARE, re.compile(r"(?P<number>[A-Z])(?=\.)"), minor=True),
)
