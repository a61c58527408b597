"""Text from outside: decoding it, making it safe to store or print, and sizing it."""

import json
import math
import re
import unicodedata
from typing import Any

from memory.errors import InvalidInput

UNSTORABLE = re.compile("[\x00\ud800-\udfff]")
# The same in JSON: a raw surrogate, the escape of NUL, or the escape of half a pair without its other half.
HIGH, LOW = r"\\u[dD][89abAB][0-9a-fA-F]{2}", r"\\u[dD][c-fC-F][0-9a-fA-F]{2}"
UNSTORABLE_IN_JSON = re.compile(rf"[\ud800-\udfff]|\\u0000|{HIGH}(?!{LOW})|{LOW}(?<!{HIGH}{LOW})")
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff]")
HAN = re.compile("[\u3400-\u9fff]")
LATIN_WORD = re.compile("[A-Za-z]+")


def decode(data: bytes) -> str:
    return decode_with_confidence(data)[0]


def decode_with_confidence(data: bytes) -> tuple[str, float]:
    """The text, and how sure its encoding is, from 0 to 1.

    The detector also honours a byte order mark, and the charset that HTML or XML declares.
    """
    import chardet

    in_use = chardet.EncodingEra.MODERN_WEB | chardet.EncodingEra.LEGACY_ISO
    found = chardet.detect(data, encoding_era=in_use, max_bytes=len(data) or 1, prefer_superset=True)
    try:
        return data.decode(found["encoding"] or ""), found["confidence"]
    except (LookupError, UnicodeError):
        raise InvalidInput("The file is not text in a known encoding. Save it as UTF-8.") from None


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


def load_storable_json(data: bytes) -> Any:
    """`storable_json` of what the bytes hold. It cleans the text, since visiting a million values takes a second."""
    # With no backslash that is itself escaped, each one that is left starts an escape.
    text = data.decode(json.detect_encoding(data), "surrogatepass").replace("\\\\", "\\u005c")
    return json.loads(UNSTORABLE_IN_JSON.sub("\ufffd", text), parse_float=_finite, parse_constant=_finite)


def _finite(text: str) -> float | None:
    number = float(text)
    return number if math.isfinite(number) else None


def printable(text: str) -> str:
    """Drop the control characters that a terminal would obey."""
    return UNPRINTABLE.sub("", text)


def is_chinese(text: str) -> bool:
    return len(HAN.findall(text)) > len(LATIN_WORD.findall(text))


def estimate_tokens(text: str) -> int:
    """A token for four ASCII characters, and one for each other character: Chinese and Thai cost about that."""
    ascii_length = len(text.encode("ascii", errors="ignore"))
    return math.ceil(ascii_length / 4) + len(text) - ascii_length


def fold(label: str) -> str:
    """The form in which keys, categories and entities are compared."""
    return " ".join(unicodedata.normalize("NFKC", storable(label)).casefold().split())


def one_line(text: str, tokens: int) -> str:
    """At most that many tokens of the text, on one line, so that it cannot pass for a heading of the prompt."""
    text = " ".join(text[: max(tokens, 0) * 16].split())
    if estimate_tokens(text) <= tokens:
        return text
    room = tokens - 1  # The ellipsis takes one.
    while text and estimate_tokens(text) > room:
        excess = estimate_tokens(text) - room
        text = text[:-excess]
    return f"{text}…" if text else ""
