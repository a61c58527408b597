"""How ingestion and search grow from the rulebooks to ten copies of them.

Each copy writes another letter in capitals, so it has the same terms but vectors of its own. Random vectors are stored
beforehand: the model's cost is the same for every piece, and would hide everything else.
"""

import json
import os
import subprocess
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np
from django.conf import settings
from more_itertools import chunked

from benchmarks.clause_sets import rows
from benchmarks.databases import Variables, new_database, settle
from benchmarks.harness import Figure
from memory.database import BATCH_SIZE
from memory.knowledge import embedding
from memory.knowledge.models import PieceEmbedding
from memory.search.embedders import get_embedder
from memory.search.vectors import pack, unit
from tests.support.installation import Installation

LETTERS = "etaoinsrhl"
ROUNDS = 5
QUESTIONS_A_ROUND = 100


def measure(data: Path) -> Iterator[Figure]:
    clauses, questions = (rows(data / "rulebooks-en" / name) for name in ("clauses.jsonl", "questions.jsonl"))
    with new_database() as first, new_database() as second:
        yield from compare(prepare(clauses, LETTERS[:1], first), prepare(clauses, LETTERS, second), questions)


def compare(small: Installation, large: Installation, questions: list[dict[str, Any]]) -> Iterator[Figure]:
    (small_time, small_memory), (large_time, large_memory) = ingest(small), ingest(large)
    yield growth("ingestion time", large_time, small_time, "s", at_most=len(LETTERS))
    yield growth("ingestion memory", large_memory, small_memory, "MB", at_most=len(LETTERS))

    timings: dict[Installation, list[float]] = {large: [], small: []}
    for turn in range(ROUNDS):
        for installation, taken in timings.items():
            write(installation.folder / "questions.jsonl", questions[turn::ROUNDS][:QUESTIONS_A_ROUND])
            output = installation.run("search", "--batch", "questions.jsonl").stdout
            taken += [json.loads(line)["ms"] for line in output.strip().split("\n")]
    yield growth("warm search", median(timings[large]), median(timings[small]), "ms", at_most=4)


def growth(name: str, large: float, small: float, unit: str, *, at_most: float) -> Figure:
    detail = f"{large:.1f} {unit} against {small:.1f} {unit}"
    return Figure(f"{name} at ten times the clauses", large / small, at_most=at_most, detail=detail)


def prepare(clauses: list[dict[str, Any]], letters: str, database: Variables) -> Installation:
    installation = Installation(settings.CREWKEEP_HOME / letters, **database)
    copies = [
        row | {"document": f"{row['document']} {letter}", "text": row["text"].replace(letter, letter.upper())}
        for letter in letters
        for row in clauses
    ]
    write(installation.folder / "clauses.jsonl", copies)
    installation.python(f"from {__name__} import store_random_vectors; store_random_vectors()")
    return installation


def store_random_vectors() -> None:
    embedder, random = get_embedder(), np.random.default_rng(0)
    assert embedder
    size = len(embedder.embed_query("size"))
    pieces = {piece for row in rows(Path("clauses.jsonl")) for piece in embedding.pieces(row["clause"], row["text"])}
    for batch in chunked(sorted(pieces), BATCH_SIZE):
        PieceEmbedding.objects.bulk_create(
            PieceEmbedding(embedder=embedder.name, digest=embedding.digest(piece), vector=pack(vector))
            for piece, vector in zip(batch, unit(random.normal(size=(len(batch), size))), strict=True)
        )
    settle()


def ingest(installation: Installation) -> tuple[float, float]:
    """Seconds, and the peak of resident megabytes."""
    started = time.perf_counter()
    command = [*map(str, installation.program), "ingest", "clauses.jsonl"]
    process = subprocess.Popen(command, env=installation.env, cwd=installation.folder, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        raise subprocess.CalledProcessError(status, command)
    return time.perf_counter() - started, usage.ru_maxrss / 1024


def write(path: Path, lines: list[dict[str, Any]]) -> None:
    path.write_text("".join(f"{json.dumps(line)}\n" for line in lines), encoding="utf-8")
