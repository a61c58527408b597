"""When two texts are the same statement. Vectors cannot say: a sentence and its negation are close neighbours."""

import hashlib
import re
import unicodedata

_HAN = "\u3400-\u9fff"
# Punctuation is dropped, except inside or before a number. Symbols stay, so -5, 3.5 and C++ keep their meaning.
_WORD = re.compile(
    rf"""[{_HAN}]|(?:[^\s{_HAN}.,;:!?'"()\[\]。、“”‘’「」《》【】]|(?<=\d)[,:](?=\d)|(?<![^\W\d])\.(?=\d))+"""
)
_FILLERS = frozenset({"a", "an", "the", "really", "also", "still", "currently", "的", "很"})
_PLURAL = re.compile(r"(?<=[a-z]{2}[a-rt-z])s$")


def fingerprint(text: str) -> str:
    """The same for texts that differ only in case, width, spacing and punctuation."""
    return hashlib.blake2b(" ".join(words(text)).encode(), digest_size=16).hexdigest()


def gist(text: str) -> tuple[str, ...]:
    """Like the fingerprint, but also blind to articles, plurals and a few words that add nothing."""
    # A capital A inside a sentence is a name, as in "plan A".
    text = re.sub(r"(?<=\S)\s*\bA\b", " A_", text, flags=re.ASCII)
    return tuple(_PLURAL.sub("", word) for word in words(text) if word not in _FILLERS)


def words(text: str) -> list[str]:
    return _WORD.findall(unicodedata.normalize("NFKC", text).casefold())


def overlap(first: str, second: str) -> float:
    """The share of their words that two texts have in common, from 0 to 1."""
    ours, theirs = set(gist(first)), set(gist(second))
    return 2 * len(ours & theirs) / (len(ours) + len(theirs) or 1)
