"""Match the clauses that a question names with the labels that documents print.

A key is the bare number ("3", "4.5.1", "10+1" for the first clause inserted after the tenth), because people
say "section 3" or "clause 3" of a document that prints "Article 3" or "3.".
"""

import re
import unicodedata

from memory.knowledge.numbering.numerals import CHINESE, INSERTION, ROMAN, WORD, read_insertion, read_number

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
