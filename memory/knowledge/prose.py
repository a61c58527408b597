"""What can be told from the words of a line alone, in any script."""

import re
import unicodedata
from itertools import groupby

from memory.text import storable

MAX_HEADING = 200
"""Characters. Anything longer is a paragraph, whatever its formatting says."""

SOFT_HYPHEN = "\xad"
HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003134f"
ITEM = re.compile(
    r"[•·▪◦●○■□◆‣*–—-] |[(（\[]\w{1,4}[)）\]]|(?:[A-Za-z]|[ivxIVX]{2,5}|\d{1,3})[.)](?:\s|$)"
    r"|\d{1,3}[、．）]|[一二三四五六七八九十]{1,3}、|[①-⑳]"
)
"""The opening of a list item."""

LEADER = re.compile(r"(?: ?[.…·_．]){4,} ?")
"""The dots that lead the eye from a name to its figure."""

_WIDE = re.compile(f"[{HAN}\u3000-\u30ff\uac00-\ud7a3\uff00-\uff60]")
_UNSPACED = re.compile(f"[{HAN}\u3000-\u30ff\uff00-\uff60\u0e00-\u0e7f]")
_INVISIBLE = re.compile(
    "[\x00-\x08\x0e-\x1f\x7f\xad\u200b\u200e\u200f\u202a-\u202e\u2060\u2066-\u2069\ufeff\ud800-\udfff]"
)
_SPACES = re.compile(r"\s{2,}|[^\S \t]")
_AMOUNT = re.compile(r"(?:[A-Z]{3} |[A-Z]{1,2}(?=\$))?\W*\d[\d\W]*(?:[A-Z]{3}|[元天万]{1,2}|\^\w{1,2})?")
_YEAR = re.compile(r"(?:\d\d?[./-]){0,2}(?:19|20)\d\d(?:[–/-]\d{2,4})?年?(?:\^\w{1,2})?")
_CLOSERS = "\"'”’」』)）]"


def clean(text: str) -> str:
    """One line with single spaces and nothing invisible. Tabs stay, because they separate columns."""
    visible = unicodedata.normalize("NFC", _INVISIBLE.sub("", text))
    return _SPACES.sub(lambda gap: "\t" if "\t" in gap[0] else " ", visible).strip()


def normalize_name(name: str) -> str:
    # macOS spells accents in file names differently from a keyboard.
    return unicodedata.normalize("NFC", storable(name)).strip()


def width(text: str) -> int:
    return len(text) if text.isascii() else len(text) + len(_WIDE.findall(text))


def ends_sentence(text: str) -> bool:
    return text.rstrip(_CLOSERS).endswith(tuple(".。!！?？;；:："))


def introduces(text: str) -> bool:
    return text.endswith((":", "：", "—", "ดังนี้", "ดังต่อไปนี้"))


def is_title(text: str, *, longest: int = 120) -> bool:
    """Whether the text could be a heading: short, and not a sentence. A question can be one."""
    if len(text) > longest or width(text) > longest or text[:1].islower():
        return False
    if text.endswith("."):
        words = text.split()
        return len(words) <= 8 and all(word[0].isupper() for word in words if len(word) > 3) and text[0].isupper()
    return not text.rstrip(_CLOSERS).endswith(tuple(".,，:：—!！")) and not re.search(r"[。；]|;$|; (?:and|or)$", text)


def close_up(heading: str) -> str:
    """Undo the letter spacing of a Chinese heading, such as 总 则."""
    return heading.replace(" ", "") if re.fullmatch(f"[{HAN}](?: [{HAN}])+", heading) else heading


def join_wrapped(lines: list[str]) -> str:
    """Mend the line breaks of one paragraph."""
    parts = lines[:1]
    for line in lines[1:]:
        before = parts[-1]
        hyphenated = before[-1] in "-–" and before[-2:-1].isalnum()
        if before[-1] == SOFT_HYPHEN:
            parts[-1] = before[:-1]
        elif not (hyphenated or _UNSPACED.match(before[-1]) or _UNSPACED.match(line)):
            parts.append(" ")
        parts.append(line)
    return "".join(parts)


def shorten(text: str, longest: int = MAX_HEADING) -> str:
    return text if len(text) <= longest else text[: longest - 1].rstrip() + "…"


def is_amount(text: str) -> bool:
    """A figure, with any currency, sign or short unit, or a date in figures."""
    return len(text) < 40 and _AMOUNT.fullmatch(text) is not None


def is_year(text: str) -> bool:
    """A year, a span of years, or a day that ends in its year. Unlike other figures, these often head a column."""
    return _YEAR.fullmatch(text) is not None


def name_some(names: list[str], most: int = 10) -> str:
    rest = f" and {len(names) - most} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def name_spans(numbers: list[int]) -> str:
    """Ascending numbers as 2-3, 5."""
    runs = [[number for _, number in run] for _, run in groupby(enumerate(numbers), lambda pair: pair[1] - pair[0])]
    return name_some([str(run[0]) if len(run) == 1 else f"{run[0]}-{run[-1]}" for run in runs], most=30)


def name_pages(numbers: list[int]) -> str:
    return f"page {numbers[0]}" if len(numbers) == 1 else f"pages {name_spans(numbers)}"
