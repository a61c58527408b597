"""Numbers as documents write them: digits of any script, Chinese and Roman numerals, and English words."""

import re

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
