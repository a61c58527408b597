"""The default embedder: an English model and a multilingual one, whose vectors share one space.

The multilingual model alone ranks English worse, at half the speed and several times the memory. So each text goes to
the model that reads it best, and an installation that sees only English never loads the other. The multilingual
vectors are then turned onto the English ones. A rotation keeps every cosine between two Chinese texts as it was, and
brings a Chinese text near its English translation.
"""

import io
import json
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from memory.search.embedders import bert
from memory.search.embedders.base import Embedder, is_latin
from memory.search.embedders.files import made_once, model_folder
from memory.search.embedders.glossary import GLOSSES, Glossary, build_glossary, gloss
from memory.search.embedders.onnx import OnnxEmbedder
from memory.search.embedders.weights import read_weights, weights_file
from memory.search.tokens import simplified
from memory.search.vectors import Vectors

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
        return gloss(query, self._glossary, is_english=is_latin(query))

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
        return json.dumps(build_glossary(tokenizer, np.asarray(table), self._english_words())).encode()

    def _align(self) -> bytes:
        anchors = self._english_words()[:ANCHORS]
        left, _, right = np.linalg.svd(
            self.multilingual.embed_documents(anchors).T @ self.english.embed_documents(anchors)
        )
        file = io.BytesIO()
        np.save(file, left @ right)
        return file.getvalue()
