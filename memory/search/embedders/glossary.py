"""A rough dictionary between Chinese and English, read off the word vectors of a multilingual model.

It gives a question in one language keywords in the other. No entry need be right, as the meaning of the whole question
counts as much.
"""

import re
from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from memory.search.tokens import STOP_WORDS, is_asking, normalize, simplified
from memory.search.vectors import Vectors, unit

if TYPE_CHECKING:
    from tokenizers import Tokenizer

Glossary = dict[str, str]

GLOSSES = 4
LONGEST_CHINESE_WORD = 4
_CHINESE_WORD = re.compile(f"[\u4e00-\u9fff]{{2,{LONGEST_CHINESE_WORD}}}")
_ENGLISH_WORD = re.compile("[a-z]{3,}")


def build_glossary(tokenizer: "Tokenizer", table: NDArray, english: list[str]) -> Glossary:
    """`table` has a vector for each token. An English word of several tokens is looked up, and is never a gloss."""
    chinese = {token: index for token, index in tokenizer.get_vocab().items() if _CHINESE_WORD.fullmatch(token)}
    spelled = {word: tokenizer.encode(word, add_special_tokens=False).ids for word in english if word not in STOP_WORDS}
    is_whole = np.array([len(ids) == 1 for ids in spelled.values()])
    chinese_vectors = np.asarray(table[list(chinese.values())])
    english_vectors = np.array([table[ids].mean(axis=0) for ids in spelled.values()])
    # What all the words of a language share says only which language it is.
    chinese_vectors = unit(chinese_vectors - chinese_vectors.mean(axis=0))
    english_vectors = unit(english_vectors - english_vectors[is_whole].mean(axis=0))
    chinese_words, english_words = np.array(list(map(simplified, chinese))), np.array(list(spelled))
    into_english = _nearest(chinese_vectors, english_vectors[is_whole], english_words[is_whole])
    into_chinese = _nearest(english_vectors, chinese_vectors, chinese_words)
    # Where a word is there in both scripts, the Simplified one has the last say.
    entries = sorted(
        zip(chinese, into_english, strict=True), key=lambda entry: (simplified(entry[0]) == entry[0], entry)
    )
    glossary = {simplified(word): glosses for word, glosses in entries if not is_asking(word)}
    return glossary | dict(zip(spelled, into_chinese, strict=True))


def gloss(query: str, glossary: Glossary, *, is_english: bool) -> str:
    text = normalize(query)
    words = _ENGLISH_WORD.findall(text) if is_english else _chinese_words(text, glossary)
    return " ".join(glossary[word] for word in words if word in glossary)


def _nearest(vectors: Vectors, others: Vectors, names: NDArray) -> Iterator[str]:
    for start in range(0, len(vectors), 1000):
        cosines = vectors[start : start + 1000] @ others.T
        for row in np.argpartition(cosines, -GLOSSES, axis=1)[:, -GLOSSES:]:
            yield " ".join(sorted(set(names[row])))


def _chinese_words(text: str, glossary: Glossary) -> Iterator[str]:
    """At each place, the longest word that is known."""
    start = 0
    while start < len(text):
        parts = (text[start : start + length] for length in range(LONGEST_CHINESE_WORD, 1, -1))
        word = next((part for part in parts if not part.isascii() and part in glossary), text[start])
        yield word
        start += len(word)
