"""Data sets for clause search.

A set is a folder with `questions.jsonl`, whose rows are {"question", "relevant": [{"document", "clause"}]}, and either
`clauses.jsonl` or a folder `documents`.
"""

from collections.abc import Iterator
from pathlib import Path
from statistics import mean
from typing import Any

from benchmarks.harness import Figure, Skipped
from memory.jobs.worker import drain
from memory.jsonl import read_lines
from memory.knowledge.folders import find_sources, ingest_source
from memory.knowledge.retrieval import search
from memory.users import OPERATOR


def rows(path: Path) -> list[dict[str, Any]]:
    if not path.is_file():
        raise Skipped(f"{path} is absent. Give the folder of data sets with --data.")
    return [line.parse() for line in read_lines(path)]


def load(path: Path) -> None:
    """Ingest a file or folder, up to the point where it can be searched without a wait."""
    errors = [
        outcome.error
        for source in find_sources([path])
        for outcome in ingest_source(source, user=OPERATOR)
        if outcome.error
    ]
    if errors := errors or [job.error for job in drain()]:
        raise RuntimeError(errors[0])


def quality(
    name: str, questions: list[dict[str, Any]], *, recall: float | None = None, precision: float | None = None
) -> Iterator[Figure]:
    recalls, precisions = [], []
    for question in questions:
        wanted = {(item["document"], item["clause"]) for item in question["relevant"]}
        found = [(hit.document, hit.clause) for hit in search(question["question"], user=OPERATOR)]
        ranks = sorted(found.index(item) + 1 for item in wanted if item in found)
        recalls.append(len(ranks) / len(wanted))
        precisions.append(sum(hits / rank for hits, rank in enumerate(ranks, start=1)) / len(wanted))
    yield Figure(f"{name}: Recall@10", mean(recalls), at_least=recall, detail=f"{len(questions):,} questions")
    yield Figure(f"{name}: MAP@10", mean(precisions), at_least=precision)
