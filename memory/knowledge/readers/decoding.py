"""The first step of every text format."""

import re

from memory.errors import InvalidInput
from memory.knowledge.readers.limits import check_lines
from memory.text import decode

_CONTROL = re.compile("[\x00-\x08\x0e-\x19]")


def load_text(data: bytes) -> str:
    """The text, with one kind of line end."""
    text = decode(data).removeprefix("\ufeff")
    sample = text[:8192]
    if sample.startswith(("%PDF-", "PK\x03\x04")) or len(_CONTROL.findall(sample)) > 2 + len(sample) // 50:
        raise InvalidInput("The file is not text: it is corrupt, or has the wrong extension.")
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    check_lines(text.count("\n") + text.count("\f"))
    return text
