"""Search quality on Chinese statutes, with the default embedder and then by keywords alone."""

from collections.abc import Iterator
from pathlib import Path

from django.test import override_settings

from benchmarks.clause_sets import load, quality, rows
from benchmarks.harness import Figure


def measure(data: Path) -> Iterator[Figure]:
    questions = rows(data / "statutes-zh" / "questions.jsonl")
    load(data / "statutes-zh" / "documents")
    yield from quality("default embedder", questions, recall=0.61)
    with override_settings(CREWKEEP_EMBEDDER="none"):
        yield from quality("keywords alone", questions, recall=0.555)
