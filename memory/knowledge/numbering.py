"""Match the clauses that a question names with the labels that documents print.

A key is the bare number ("3", "4.5.1", "10+1" for the first clause inserted after the tenth), because people
say "section 3" or "clause 3" of a document that prints "Article 3" or "3.".
"""

import re
import unicodedata
from dataclasses import dataclass, replace
from enum import IntEnum

from memory.knowledge.prose import HAN, is_title

# MERGED memory.knowledge.numbering: Numbers as documents write them: digits of any script, Chinese and Roman numerals, and English words.


_CHINESE_DIGITS = {"〇": 0, "○": 0, "两": 2, "兩": 2} | {
    digit: value for value, digit in enumerate("零一二三四五六七八九")
}
_CHINESE_UNITS = {"十": 10, "百": 100, "千": 1000}
_ROMAN_VALUES = {"M": 1000, "CM": 900, "D": 500, "CD": 400, "C": 100, "XC": 90, "L": 50, "XL": 40}
_ROMAN_VALUES |= {"X": 10, "IX": 9, "V": 5, "IV": 4, "I": 1}
_WORDS = (
    *("one", "two", "three", "four", "five", "six", "seven", "eight", "nine", "ten", "eleven", "twelve"),
    *("thirteen", "fourteen", "fifteen", "sixteen", "seventeen", "eighteen", "nineteen", "twenty"),
)
_LATIN_INSERTIONS = ("bis", "ter", "quater", "quinquies")
_THAI_INSERTIONS = ("ทวิ", "ตรี", "จัตวา", "เบญจ")

CHINESE = f"[{''.join(_CHINESE_DIGITS | _CHINESE_UNITS)}]{{1,9}}"
ROMAN = r"(?=[IVXLC])C{0,3}(?:XC|XL|L?X{0,3})(?:IX|IV|V?I{0,3})(?<=[IVXLC])"
WORD = f"(?i:{'|'.join(reversed(_WORDS))})"
INSERTION = f"(?:{'|'.join(_LATIN_INSERTIONS + _THAI_INSERTIONS)})"


def read_number(text: str) -> int:
    """The value of digits, or of anything that CHINESE, ROMAN or WORD matches."""
    if text.isdecimal():
        return int(text)
    if text.lower() in _WORDS:
        return _WORDS.index(text.lower()) + 1
    return _read_roman(text.upper()) if text.isascii() else _read_chinese(text)


def read_insertion(text: str) -> int:
    """The rank of a clause inserted after another: 之一, 5A, 5 bis and ๕ ทวิ are all the first."""
    for words in (_LATIN_INSERTIONS, _THAI_INSERTIONS):
        if text in words:
            return words.index(text) + 1
    return read_letters(text) if re.fullmatch("[A-Za-z]+", text) else read_number(text)


def read_letters(text: str) -> int:
    value = 0
    for letter in text.lower():
        value = value * 26 + ord(letter) - ord("a") + 1
    return value


def _read_chinese(text: str) -> int:
    total = digits = 0
    for character in text:
        if character in _CHINESE_UNITS:
            total, digits = total + (digits or 1) * _CHINESE_UNITS[character], 0
        else:
            digits = digits * 10 + _CHINESE_DIGITS[character]  # 一〇五 is written without units.
    return total + digits


def _read_roman(text: str) -> int:
    values = [_ROMAN_VALUES[letter] for letter in text]
    return sum(-value if value < after else value for value, after in zip(values, [*values[1:], 0], strict=True))


def write_roman(number: int) -> str:
    text = ""
    for letters, value in _ROMAN_VALUES.items():
        count, number = divmod(number, value)
        text += letters * count
    return text


def write_letters(number: int) -> str:
    """Count as word processors do: a to z, then aa, bb."""
    rounds, position = divmod(number - 1, 26)
    return chr(ord("a") + position) * (rounds + 1)


def write_word(number: int) -> str:
    return _WORDS[number - 1].capitalize() if 0 < number <= len(_WORDS) else str(number)


def write_chinese(number: int) -> str:
    """For numbers below 10,000."""
    units = ("千", "百", "十", "")
    places = [
        "零" if digit == "0" else "零一二三四五六七八九"[int(digit)] + unit
        for digit, unit in zip(f"{number:04}", units, strict=True)
    ]
    text = re.sub("零+", "零", "".join(places)).strip("零") or "零"
    return text.removeprefix("一") if 10 <= number < 20 else text


# MERGED memory.knowledge.numbering: The table of numbering styles. To read another style, add a row.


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


_PART = r"\d{1,5}(?:[A-Z]{1,2}|[a-z])?"
_DOTTED = rf"{_PART}(?:[.-]{_PART}){{0,6}}"
_DECIMAL = r"\d{1,3}[A-Z]?(?:[.．]\d{1,3}[A-Z]?){0,7}"
_ANY = rf"(?P<number>{_DOTTED}|{WORD}|{ROMAN}|[A-Z])(?:(?:-| ?(?={INSERTION}))(?P<inserted>{INSERTION}|[A-Z]))?"
_BRACKETED = rf"(?P<bracket>\()?{_ANY}(?(bracket)\))"
_HAN_NUMBER = rf"(?P<number>{CHINESE}|\d{{1,5}})"
_THAI_NUMBER = rf"(?P<number>{_DECIMAL}|\d{{4}})(?:(?:/| ?(?={INSERTION}))(?P<inserted>{INSERTION}|\d{{1,3}}))?"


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


# MERGED memory.knowledge.numbering: Find the number that opens a line, and compare numbers.


Number = tuple[tuple[int, int], ...]
"""Each part with its insertion: 4.5A is ((4, 0), (5, 1))."""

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
        for depth, ((old, old_insertion), (new, insertion)) in enumerate(
            zip(earlier.number, self.number, strict=False)
        ):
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
        if (match := style.pattern.match(text)) and (marker := _read_marker(style, match)):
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
    if style.spaced and (qualified := _QUALIFIERS.match(text, end)):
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


# MERGED memory.knowledge.numbering: Match the clauses that a question names with the labels that documents print.
#
# A key is the bare number ("3", "4.5.1", "10+1" for the first clause inserted after the tenth), because people
# say "section 3" or "clause 3" of a document that prints "Article 3" or "3.".


_DIGITS = r"\d{1,5}(?:(?:\.|-(?=\d))\d{1,5}){0,7}"
_NUMBER = rf"(?P<number>{_DIGITS})(?!\d)(?: ?(?P<inserted>{INSERTION}|(?<=\d)[A-Za-z]{{1,2}}|(?<=\d)/\d{{1,3}}))?"
_UNIT = r"(?i:articles?|arts?\.?|sections?|secs?\.?|rules?|regulations?|reg\.|clauses?|paragraphs?|paras?\.?)"
_END = r"(?![A-Za-z\d])"

_CHINESE = rf"第 ?(?P<number>{CHINESE}|{_DIGITS}) ?[条條](?:之(?P<inserted>{CHINESE}|\d{{1,3}}))?"
_NAMED = rf"(?:(?<![A-Za-z])(?:{_UNIT}|ss?\.)|§§?|ข้อ(?:ที่)?|มาตรา|条款) ?\(?{_NUMBER}{_END}"
_SPELLED = rf"(?<![A-Za-z])(?i:article|section) (?P<number>{ROMAN}|{WORD}){_END}"
_SIGN_AFTER = rf"(?<![\d.]){_NUMBER} ?§(?! ?\d)"

_IN_QUESTIONS = [
    re.compile(pattern)
    for pattern in (
        _CHINESE,
        _NAMED,
        _SPELLED,
        _SIGN_AFTER,
        # Without 第, 条 is also a measure word (三条建议), so it must follow the name of a law.
        rf"(?<=[法典例》则定释])(?P<number>{CHINESE}|\d{{1,5}})[条條](?:之(?P<inserted>{CHINESE}))?",
        # Two parts alone could be an amount, and a last part of four digits is a date.
        r"(?<![A-Za-z\d.])(?P<number>\d{1,3}(?:\.\d{1,3}){2,5})(?!\.?\d)",
    )
]
_LIST_GOES_ON = re.compile(rf"(?:\(\w{{1,4}}\))*(?:,? (?:and|or|&)|,) {_NUMBER}{_END}")
_PLURAL = re.compile(r"§§|(?i:[a-z]+s\b)")
_LABELS = [
    re.compile(rf"(?:{pattern})[.):、]?(?: ?\(\w{{1,4}}\)\.?)*")
    for pattern in (_CHINESE, _NAMED, _SPELLED, _SIGN_AFTER, _NUMBER)
]


def named_clauses(question: str) -> list[str]:
    """The keys of the clauses that a question names, in the order it names them."""
    text = _plain(question)
    matches = [match for pattern in _IN_QUESTIONS for match in pattern.finditer(text)]
    for match in [match for match in matches if _PLURAL.match(match[0])]:
        while following := _LIST_GOES_ON.match(text, match.end()):
            matches.append(match := following)
    return list(dict.fromkeys(_key(match) for match in sorted(matches, key=lambda match: match.start())))


def clause_key(label: str) -> str | None:
    """The key of a clause's label, or None for a heading. A subclause, such as 5.5(b), has its parent's key."""
    text = _plain(label)
    return next((_key(match) for pattern in _LABELS if (match := pattern.fullmatch(text))), None)


def _plain(text: str) -> str:
    visible = "".join(c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    return " ".join(visible.split())


def _key(match: re.Match[str]) -> str:
    key = ".".join(str(read_number(part)) for part in re.split("[.-]", match["number"]))
    inserted = match.groupdict().get("inserted")
    return f"{key}+{read_insertion(inserted.lstrip('/'))}" if inserted else key
