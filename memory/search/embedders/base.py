"""What every embedder offers, and what the ones that run in this process share."""

import re
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from typing import ClassVar, Generic, TypeVar

import numpy as np
import regex
from django.conf import settings
from numpy.typing import ArrayLike

from memory.errors import Unavailable, first_line
from memory.search.vectors import Vectors, unit

LATIN_WORD = regex.compile(r"\p{Latin}+")
# Two Chinese characters say about as much as one English word.
# A lone letter of another script, as in 5 μg, is a symbol.
OTHER_WORD = regex.compile(r"\p{Han}{1,2}|[[\p{L}\p{M}]--\p{Latin}--\p{Han}--\p{Inherited}]{2,5}", regex.VERSION1)
CHINESE_SAMPLE = "员工请假需要部门经理审批"
RELOAD_AFTER_SECONDS = 60
# One model, quantised or not, agrees with itself far better than this, and two models far worse.
SAME_MODEL_COSINE = 0.9

Model = TypeVar("Model")

_query_vectors: ContextVar[dict[tuple[str, str], Vectors]] = ContextVar("_query_vectors")


class EmbedderError(Unavailable):
    pass


@dataclass(frozen=True)
class Prefixes:
    """The words that a model was trained to find before a query and before a document."""

    query: str = ""
    document: str = ""

    def or_else(self, other: "Prefixes") -> "Prefixes":
        return Prefixes(self.query or other.query, self.document or other.document)


# These families state their prefixes only in the prose of their model cards.
FAMILIES = {
    r"\be5-(?:small|base|large)\b(?!-instruct)": Prefixes("query: ", "passage: "),
    r"\bbge-(?:small|base|large)-zh\b(?!-noinstruct)": Prefixes("为这个句子生成表示以用于检索相关文章："),
    r"\bbge-(?:small|base|large)-en\b|\bmxbai-embed-large\b": Prefixes(
        "Represent this sentence for searching relevant passages: "
    ),
    r"\bnomic-embed-text\b": Prefixes("search_query: ", "search_document: "),
}


class Embedder(ABC):
    kind: ClassVar[str]
    # What is left of the cosine between two texts when one of them is translated into another script.
    cosine_across_scripts: ClassVar[float] = 1.0

    def __init__(self, model: str) -> None:
        self.model = model
        self._named_prefixes = prefixes_by_name(model)

    @property
    def name(self) -> str:
        """Stored beside every vector, since those of two models, or of two prefixes, cannot be compared."""
        prefix = _configured_prefixes().or_else(self._named_prefixes).document.strip()
        return f"{self.kind}:{self.model} ({prefix})" if prefix else f"{self.kind}:{self.model}"

    @property
    def prefixes(self) -> Prefixes:
        return _configured_prefixes().or_else(self._own_prefixes()).or_else(self._named_prefixes)

    def embed_documents(self, texts: Sequence[str]) -> Vectors:
        """One unit vector a row, in the order of the texts."""
        if not texts:
            return np.empty((0, 0), dtype=np.float32)
        prefix = self.prefixes.document
        return unit(self._embed([prefix + text for text in texts]))

    def embed_query(self, text: str) -> Vectors:
        known = _query_vectors.get({})
        if (self.name, text) not in known:
            known[self.name, text] = unit(self._embed([self.prefixes.query + text]))[0]
        return known[self.name, text]

    def reproduces(self, text: str, stored: Vectors) -> bool:
        """False when the text's stored vector is from another model, which once answered to this name."""
        fresh = self.embed_documents([text])[0]
        return fresh.shape == stored.shape and float(np.dot(fresh, stored)) >= SAME_MODEL_COSINE

    def understands(self, text: str) -> bool:
        """An English-only model gives Chinese or Thai text a vector too, but that vector is noise."""
        return is_latin(text) or self.is_multilingual

    def glosses(self, query: str) -> str:
        """Keywords for the query in the other language, if the embedder can tell any."""
        return ""

    def _own_prefixes(self) -> Prefixes:
        """Those that the model's files state."""
        return Prefixes()

    @property
    @abstractmethod
    def is_multilingual(self) -> bool: ...

    @abstractmethod
    def _embed(self, texts: Sequence[str]) -> ArrayLike: ...


class LocalEmbedder(Embedder, Generic[Model]):
    def __init__(self, model: str) -> None:
        super().__init__(model)
        self._lock = threading.Lock()
        self._model: Model | None = None
        self._failure = ""
        self._retry_at = 0.0

    @property
    def loaded(self) -> Model:
        with self._lock:
            # A failed download is slow, so a server does not repeat it for every search.
            if self._model is None and time.monotonic() >= self._retry_at:
                try:
                    self._model = self._load()
                except Exception as error:  # The hub client and both runtimes raise unrelated classes.
                    self._failure = self._explain(error)
                    self._retry_at = time.monotonic() + RELOAD_AFTER_SECONDS
            if self._model is None:
                raise EmbedderError(self._failure)
            return self._model

    def _explain(self, error: Exception) -> str:
        if isinstance(error, EmbedderError):
            return str(error)
        return (
            f"The embedding model {self.name} could not be downloaded or loaded: "
            f"{first_line(error) or type(error).__name__}. "
            "Check its name and the network, or set CREWKEEP_EMBEDDER=none to search by keywords alone."
        )

    @cached_property
    def is_multilingual(self) -> bool:
        """An English vocabulary either drops Chinese characters or spells them out byte by byte."""
        tokens, spelled = self._round_trip(CHINESE_SAMPLE)
        return "".join(spelled.split()) == CHINESE_SAMPLE and tokens <= 1.5 * len(CHINESE_SAMPLE)

    @abstractmethod
    def _load(self) -> Model: ...

    @abstractmethod
    def _round_trip(self, text: str) -> tuple[int, str]:
        """How many tokens the model makes of the text, and the text that those tokens spell."""


@contextmanager
def embedding_each_query_once() -> Iterator[None]:
    """For one piece of work that searches several times. A lasting cache would keep what users asked."""
    token = _query_vectors.set({})
    try:
        yield
    finally:
        _query_vectors.reset(token)


def is_latin(text: str) -> bool:
    """Whether the text is mostly in the Latin script, the only one that an English model reads."""
    return text.isascii() or len(OTHER_WORD.findall(text)) <= len(LATIN_WORD.findall(text)) / 2


def prefixes_by_name(model: str) -> Prefixes:
    name = model.lower().replace("_", "-")
    return next((prefixes for pattern, prefixes in FAMILIES.items() if re.search(pattern, name)), Prefixes())


def stated_prefixes(prompts: dict[str, str]) -> Prefixes:
    """From the `prompts` of a sentence-transformers model."""
    return Prefixes(prompts.get("query") or "", prompts.get("document") or prompts.get("passage") or "")


def _configured_prefixes() -> Prefixes:
    return Prefixes(
        _spaced(settings.CREWKEEP_EMBEDDER_QUERY_PREFIX), _spaced(settings.CREWKEEP_EMBEDDER_DOCUMENT_PREFIX)
    )


def _spaced(prefix: str) -> str:
    """Settings lose the spaces at their ends. Chinese needs none."""
    return f"{prefix} " if prefix and prefix[-1].isascii() and not prefix[-1].isspace() else prefix
