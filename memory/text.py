"""Text from outside: decoding it, making it safe to store or print, and sizing it."""

import math
import re
from typing import Any

from charset_normalizer import from_bytes

from memory.errors import InvalidInput

# What editors and spreadsheets save in English and Simplified Chinese. Each further one makes short files ambiguous.
ENCODINGS = ["utf_8", "utf_16", "utf_32", "gb18030", "cp1252"]
UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
HAN = re.compile("[\u3400-\u9fff]")
LATIN_WORD = re.compile("[A-Za-z]+")


def decode(data: bytes) -> str:
    matches = from_bytes(data, cp_isolation=ENCODINGS, threshold=math.inf, preemptive_behaviour=False)
    if not matches:
        raise InvalidInput("The file is not text in a known encoding. Save it as UTF-8.")
    # They come best first, but valid UTF-8 is UTF-8 however odd its text looks.
    return str(min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset))


def storable(text: str) -> str:
    """Replace NUL and lone surrogates, which PostgreSQL rejects."""
    return UNSTORABLE.sub("\ufffd", text)


def storable_json(value: Any) -> Any:
    match value:
        case str():
            return storable(value)
        case float() if not math.isfinite(value):
            return None
        case dict():
            return {storable(str(key)): storable_json(item) for key, item in value.items()}
        case list() | tuple():
            return [storable_json(item) for item in value]
    return value


def printable(text: str) -> str:
    """Drop the control characters that a terminal would obey."""
    return UNPRINTABLE.sub("", text)


def is_chinese(text: str) -> bool:
    return len(HAN.findall(text)) > len(LATIN_WORD.findall(text))


def estimate_tokens(text: str) -> int:
    """A token for four ASCII characters, and one for each other character: Chinese and Thai cost about that."""
    ascii_length = len(text.encode("ascii", errors="ignore"))
    return math.ceil(ascii_length / 4) + len(text) - ascii_length
