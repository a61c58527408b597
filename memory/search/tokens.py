"""Turns text in any script into search terms.

Words are stemmed and also paired with their neighbour, so that a phrase outranks its scattered words. Scripts that
put no space between words need no dictionary: Chinese gives characters and pairs of them, Thai pairs and triples.
"""

import threading
import unicodedata
from functools import cache, lru_cache
from itertools import pairwise

import opencc
import regex
import Stemmer

# Keyword indexes on disk are named after this number. Raise it whenever the same text would give other terms.
TOKENS_VERSION = 2

IDEOGRAPHS = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Hangul}ー]"
UNSPACED_LETTERS = r"[[\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}]&&[\p{L}\p{M}]]"
RUN = regex.compile(
    rf"({IDEOGRAPHS}+)|({UNSPACED_LETTERS}+)|(\d+(?:\.\d+)+|[[\p{{L}}\p{{M}}\d]--{IDEOGRAPHS}--{UNSPACED_LETTERS}]+)",
    regex.VERSION1,
)
LETTER_WITH_MARKS = regex.compile(r"\P{M}\p{M}*")
# Invisible formatting, the possessive and the thousands separator would each cut one word in two.
NOISE = regex.compile(r"\p{Cf}|(?<=\p{L})['’]s\b|(?<=\d),(?=\d{3}(?!\d))")
# Folding would turn 50¹ into 501, and 1½ into 11/2.
RAISED_AFTER_DIGIT = regex.compile(r"(?<=\d)(?=\p{No})|(?<=\p{No})(?=\d)")
HAN = regex.compile(r"\p{Han}")
LATIN_ACCENT = regex.compile(r"(?<=[a-z])\p{M}+")

STOP_WORDS = frozenset(
    """
    a about am an and any are as at be been being but by can could did do does for from had has have he her him his
    how i if in into is it its me my of on or our s she should so such t than that the their them then there these
    they this those to us was we were what when where which who whom why will with would you your
    """.split()  # noqa: SIM905
)

_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = threading.Lock()

# These are rare in documents, so they would pass for the most telling terms of a question.
ASKING_WORDS = frozenset(
    _stemmer.stemWords(
        """
        according clarification clarify describe detail elaborate especially exactly example explain know many much
        outline particularly please regarding specific tell
        """.split()  # noqa: SIM905
    )
)
ASKING_CHARACTERS = regex.compile("[什么麼怎哪吗嗎呢谁誰啥]|请问|如何|多少|多久|是否|能否")
WORD_PART = regex.compile(rf"{IDEOGRAPHS}|{UNSPACED_LETTERS}", regex.VERSION1)


def tokenize(text: str) -> list[str]:
    """Every term of the text, repeats included. A pair of words is one term with a space in it."""
    terms: list[str] = []
    words: list[str] = []
    for ideographs, unspaced, word in RUN.findall(normalize(text)):
        if ideographs:
            terms += ideographs
            terms += map("".join, pairwise(ideographs))
        elif unspaced:
            terms += _letter_groups(unspaced)
        elif word not in STOP_WORDS:
            words.append(stem(word))
    return [*terms, *words, *map(" ".join, pairwise(words))]


def is_word_pair(term: str) -> bool:
    return " " in term


def is_word_part(term: str) -> bool:
    return WORD_PART.match(term) is not None


def is_asking(term: str) -> bool:
    """Whether the term belongs to the asking of a question rather than to its subject."""
    return not ASKING_WORDS.isdisjoint(term.split()) or ASKING_CHARACTERS.search(term) is not None


def normalize(text: str) -> str:
    """Fold case, width and script, so that ＡＢＣ１ and abc1 are the same, and so are 補償 and 补偿."""
    if not text.isascii():
        text = simplified(unicodedata.normalize("NFKC", RAISED_AFTER_DIGIT.sub(" ", text)))
    return NOISE.sub("", text.casefold())


def simplified(text: str) -> str:
    return text.translate(_simplified_characters)


class _SimplifiedCharacters(dict[int, str]):
    """One character at a time, so that a word folds alike in a question and in a clause."""

    def __missing__(self, code: int) -> str:
        character = chr(code)
        if HAN.match(character):
            for converter in _converters():
                character = converter.convert(character)
        self[code] = character
        return character


_simplified_characters = _SimplifiedCharacters()


@cache
def _converters() -> list[opencc.OpenCC]:
    return [opencc.OpenCC("tw2s"), opencc.OpenCC("hk2s")]


def _letter_groups(run: str) -> list[str]:
    letters = LETTER_WITH_MARKS.findall(run)
    groups = ["".join(letters[start : start + size]) for size in (2, 3) for start in range(len(letters) - size + 1)]
    return groups or letters


@lru_cache(maxsize=50_000)
def stem(word: str) -> str:
    plain = LATIN_ACCENT.sub("", unicodedata.normalize("NFD", word))
    with _stemmer_lock:  # A stemmer keeps state between calls.
        return _stemmer.stemWord(plain)
