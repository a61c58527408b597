"""Search quality on Chinese statutes, with the default embedder and then with a multilingual one."""

from collections.abc import Iterator
from importlib.util import find_spec
from pathlib import Path

from django.test import override_settings

from benchmarks.clause_sets import load, quality, rows
from benchmarks.harness import Figure
from memory.knowledge.indexing import reindex_here

MULTILINGUAL = "sentence-transformers:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"


def measure(data: Path) -> Iterator[Figure]:
    questions = rows(data / "statutes-zh" / "questions.jsonl")
    load(data / "statutes-zh" / "documents")
    yield from quality("default embedder", questions, recall=0.555)
    if find_spec("sentence_transformers"):
        with override_settings(CREWKEEP_EMBEDDER=MULTILINGUAL):
            reindex_here()
            yield from quality("multilingual embedder", questions, recall=0.60)
