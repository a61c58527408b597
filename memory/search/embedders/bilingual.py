"""The default embedder: an English model and a multilingual one, whose vectors share one space.

The multilingual model alone ranks English worse, at half the speed and several times the memory. So each text goes to
the model that reads it best, and an installation that sees only English never loads the other. The multilingual
vectors are then turned onto the English ones. A rotation keeps every cosine between two Chinese texts as it was, and
brings a Chinese text near its English translation.

A rough glossary, read off the multilingual model's word vectors, also gives a question keywords in the other language.
No entry need be right, as the meaning of the whole question counts as much.
"""

import io
import json
import re
from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from memory.search.embedders import bert
from memory.search.embedders.base import Embedder, is_latin
from memory.search.embedders.bert import read_weights, weights_file
from memory.search.embedders.files import made_once, model_folder
from memory.search.embedders.onnx import OnnxEmbedder
from memory.search.tokens import STOP_WORDS, is_asking, normalize, simplified
from memory.search.vectors import Vectors, unit

if TYPE_CHECKING:
    from tokenizers import Tokenizer


Glossary = dict[str, str]

GLOSSES = 4
LONGEST_CHINESE_WORD = 4
_CHINESE_WORD = re.compile(f"[\u4e00-\u9fff]{{2,{LONGEST_CHINESE_WORD}}}")
_ENGLISH_WORD = re.compile("[a-z]{3,}")

ENGLISH = "Xenova/all-MiniLM-L6-v2"
MULTILINGUAL = "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"
# The rotation is the one that best aligns what the two models make of this many common English words.
ANCHORS = 4000


class BilingualEmbedder(Embedder):
    kind = "default"
    cosine_across_scripts = 0.7

    def __init__(self, english: OnnxEmbedder) -> None:
        super().__init__(english.model)
        self.english, self.multilingual = english, OnnxEmbedder(MULTILINGUAL)

    @property
    def name(self) -> str:
        """The space is the English model's, so the vectors which that model has stored by itself stay valid."""
        return self.english.name

    @property
    def is_multilingual(self) -> bool:
        return True

    def glosses(self, query: str) -> str:
        return _gloss(query, self._glossary, is_english=is_latin(query))

    def _embed(self, texts: Sequence[str]) -> Vectors:
        latin = [index for index, text in enumerate(texts) if is_latin(text)]
        others = sorted(set(range(len(texts))).difference(latin))
        parts = []
        if latin:
            parts.append(self.english._embed([texts[index] for index in latin]))
        if others:
            parts.append(self.multilingual._embed([simplified(texts[index]) for index in others]) @ self._rotation)
        return np.concatenate(parts)[np.argsort(latin + others)]

    @cached_property
    def _rotation(self) -> Vectors:
        return np.load(made_once(f"{ENGLISH} {MULTILINGUAL} {ANCHORS} {bert.GRAPH_VERSION}", ".npy", self._align))

    @cached_property
    def _glossary(self) -> Glossary:
        return json.loads(made_once(f"{ENGLISH} {MULTILINGUAL} {GLOSSES}", ".json", self._compile).read_bytes())

    def _english_words(self) -> list[str]:
        """The most common come first."""
        vocabulary = self.english.loaded.tokenizer.get_vocab()
        words = (word for word in vocabulary if word.isascii() and word.isalpha() and len(word) > 2)
        return sorted(words, key=vocabulary.__getitem__)

    def _compile(self) -> bytes:
        tokenizer, source = self.multilingual.loaded.tokenizer, weights_file(model_folder(MULTILINGUAL))
        if source is None:
            return b"{}"  # The cache has only the model's ONNX export, from when it was named as the embedder.
        table = read_weights(source)["embeddings.word_embeddings.weight"]
        return json.dumps(_build_glossary(tokenizer, np.asarray(table), self._english_words())).encode()

    def _align(self) -> bytes:
        anchors = self._english_words()[:ANCHORS]
        multilingual, english = self.multilingual.embed_documents(anchors), self.english.embed_documents(anchors)
        left, _, right = np.linalg.svd(multilingual.T @ english)
        file = io.BytesIO()
        np.save(file, left @ right)
        return file.getvalue()


def _build_glossary(tokenizer: "Tokenizer", table: NDArray, english: list[str]) -> Glossary:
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
    entries = list(zip(chinese, into_english, strict=True))
    entries.sort(key=lambda entry: (simplified(entry[0]) == entry[0], entry))
    glossary = {simplified(word): glosses for word, glosses in entries if not is_asking(word)}
    return glossary | dict(zip(spelled, into_chinese, strict=True))


def _gloss(query: str, glossary: Glossary, *, is_english: bool) -> str:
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
