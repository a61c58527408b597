"""The words that a model was trained to find before a query and before a document."""

import re
from dataclasses import dataclass

from django.conf import settings


@dataclass(frozen=True)
class Prefixes:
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


def prefixes_by_name(model: str) -> Prefixes:
    name = model.lower().replace("_", "-")
    return next((prefixes for pattern, prefixes in FAMILIES.items() if re.search(pattern, name)), Prefixes())


def configured_prefixes() -> Prefixes:
    return Prefixes(
        _spaced(settings.CREWKEEP_EMBEDDER_QUERY_PREFIX), _spaced(settings.CREWKEEP_EMBEDDER_DOCUMENT_PREFIX)
    )


def stated_prefixes(prompts: dict[str, str]) -> Prefixes:
    """From the `prompts` of a sentence-transformers model."""
    return Prefixes(prompts.get("query") or "", prompts.get("document") or prompts.get("passage") or "")


def _spaced(prefix: str) -> str:
    """Settings lose the spaces at their ends. Chinese needs none."""
    return f"{prefix} " if prefix and prefix[-1].isascii() and not prefix[-1].isspace() else prefix
