"""The numbers of clauses, as documents print them and as questions name them.

A number may be in digits of any script, in Chinese or Roman numerals, or an English word. A label and a question are
matched by a key, which is the bare number ("3", "4.5.1", "10+1" for the first clause inserted after the tenth),
because people say "section 3" or "clause 3" of a document that prints "Article 3" or "3.".
"""

import re
import unicodedata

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
# ASCII only, or else ı and ſ would pass for i and s.
WORD = f"(?ai:{'|'.join(reversed(_WORDS))})"
INSERTION = f"(?:{'|'.join(_LATIN_INSERTIONS + _THAI_INSERTIONS)})"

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
    plurals = [match for match in matches if _PLURAL.match(match[0])]
    for match in plurals:
        end = match.end()
        while following := _LIST_GOES_ON.match(text, end):
            matches.append(following)
            end = following.end()
    matches.sort(key=lambda match: match.start())
    return list(dict.fromkeys(map(_key, matches)))


def clause_key(label: str) -> str | None:
    """The key of a clause's label, or None for a heading. A subclause, such as 5.5(b), has its parent's key."""
    text = _plain(label)
    for pattern in _LABELS:
        if match := pattern.fullmatch(text):
            return _key(match)
    return None


def wording(label: str, text: str) -> str:
    """A clause without its number, so that renumbering a document does not count as rewriting it."""
    rest = text.removeprefix(label)
    if rest != text and not rest[:1].isdigit() and clause_key(label):
        return rest.strip() or text
    return text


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


def _plain(text: str) -> str:
    visible = "".join(c for c in unicodedata.normalize("NFKC", text) if unicodedata.category(c) != "Cf")
    return " ".join(visible.split())


def _key(match: re.Match[str]) -> str:
    key = ".".join(str(read_number(part)) for part in re.split("[.-]", match["number"]))
    inserted = match.groupdict().get("inserted")
    return f"{key}+{read_insertion(inserted.lstrip('/'))}" if inserted else key
