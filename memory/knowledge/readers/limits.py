"""How much of a file is read before it is refused, and the checks with which every text format begins."""

import re

from django.conf import settings

from memory.errors import InvalidInput, TooLarge
from memory.knowledge.prose import name_some
from memory.text import decode_with_confidence

MEGABYTE = 1024 * 1024
MAX_NESTING = 100
"""Elements inside one another in HTML and Markdown. A list inside a list counts as two."""
MAX_COLUMNS = 256
SETTINGS = (
    "CREWKEEP_MAX_DOCUMENT_MB",
    "CREWKEEP_MAX_UNPACKED_MB",
    "CREWKEEP_MAX_DOCUMENT_PAGES",
    "CREWKEEP_MAX_DOCUMENT_LINES",
)
"""All that the readers know of the settings, as they run in a process of their own."""

# English with a few signs such as ½ or ¥ fits many encodings, and the detector then gives less than 0.1.
_SURE_ENCODING = 0.2
_CONTROL = re.compile("[\x00-\x08\x0e-\x19]")


def load_text(data: bytes) -> tuple[str, list[str]]:
    """The text with one kind of line end, and a warning if its encoding is no more than a guess."""
    text, confidence = decode_with_confidence(data)
    text = text.removeprefix("\ufeff")
    sample = text[:8192]
    if sample.startswith(("%PDF-", "PK\x03\x04")) or len(_CONTROL.findall(sample)) > 2 + len(sample) // 50:
        raise InvalidInput("The file is not text: it is corrupt, or has the wrong extension.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    check_lines(text.count("\n") + text.count("\f"))
    if confidence >= _SURE_ENCODING or text.isascii():
        return text, []
    signs = [character for character in dict.fromkeys(text) if not character.isascii()]
    return text, [
        f"The file's encoding had to be guessed, so check these characters: {name_some(signs)}. "
        "If one is wrong, save the file as UTF-8 and load it again."
    ]


def check_size(size: int) -> None:
    _check(size / MEGABYTE, "CREWKEEP_MAX_DOCUMENT_MB", "The file is larger than {:,} MB")


def check_unpacked_size(size: int) -> None:
    _check(size / MEGABYTE, "CREWKEEP_MAX_UNPACKED_MB", "The file unpacks to more than {:,} MB")


def check_pages(count: int) -> None:
    _check(count, "CREWKEEP_MAX_DOCUMENT_PAGES", "The file has more than {:,} pages")


def check_lines(count: int) -> None:
    _check(count, "CREWKEEP_MAX_DOCUMENT_LINES", "The file has more than {:,} lines, paragraphs or rows")


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise TooLarge(f"A table has more than {MAX_COLUMNS} columns. Delete those that are not needed.")


def check_nesting(depth: int) -> None:
    if depth > MAX_NESTING:
        raise TooLarge(f"The file is nested more than {MAX_NESTING} levels deep. Save it as plain text, Word or PDF.")


def _check(amount: float, setting: str, problem: str) -> None:
    limit = getattr(settings, setting)
    if amount > limit:
        raise TooLarge(f"{problem.format(limit)}. Split it, or raise {setting}.")
