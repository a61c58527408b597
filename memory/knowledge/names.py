"""The names of documents and collections."""

import unicodedata

from memory.errors import InvalidInput
from memory.knowledge.models.documents import MAX_NAME_LENGTH
from memory.text import storable


def normalize_name(name: str) -> str:
    # macOS spells accents in file names differently from a keyboard.
    return unicodedata.normalize("NFC", storable(name)).strip()


def clean_name(name: str, *, of: str, longest: int = MAX_NAME_LENGTH) -> str:
    name = normalize_name(name)
    if not 0 < len(name) <= longest or any(unicodedata.category(character) == "Cc" for character in name):
        raise InvalidInput(f"The name of a {of} must have 1 to {longest} characters, all on one line.")
    return name


def look_alike(name: str, other: str) -> bool:
    """Whether two names differ only by case, width, spacing or characters that are not drawn."""
    return _folded(name) == _folded(other)


def _folded(name: str) -> str:
    drawn = "".join(character for character in name if unicodedata.category(character) != "Cf")
    # Either step can undo the other, so the first is repeated.
    folded = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", drawn).casefold())
    return "".join(folded.split())
