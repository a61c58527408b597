"""Search on English rulebooks: its quality, and its speed beside sentence-transformers with a Chroma server."""

import json
import subprocess
import sys
from collections.abc import Iterator
from functools import partial
from importlib.util import find_spec
from itertools import groupby
from pathlib import Path
from typing import Any

from django.conf import settings
from django.test import override_settings

from benchmarks.clause_sets import load, quality, rows
from benchmarks.harness import Figure, Skipped, interleaved_medians, seconds
from memory.knowledge.indexing import reindex_here
from memory.knowledge.models import PieceEmbedding
from memory.knowledge.retrieval import search
from memory.search.embedders import get_embedder
from memory.users import OPERATOR
from tests.support.servers import Chroma

Rows = list[dict[str, Any]]

TURNS = 5
TIMED_QUESTIONS = 500
COLD_STARTS = 9


class Recipe:
    """The usual way: the same model in sentence-transformers, one vector a clause, and Chroma."""

    def __init__(self, url: str) -> None:
        import chromadb
        from sentence_transformers import SentenceTransformer

        self.model = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2")
        self.collection = chromadb.HttpClient(host=url).create_collection("recipe", embedding_function=None)

    def ingest(self, clauses: Rows) -> None:
        vectors = self.model.encode([clause["text"] for clause in clauses], show_progress_bar=False)
        held = self.collection.count()
        for start in range(0, len(clauses), 5000):
            batch = clauses[start : start + 5000]
            self.collection.add(
                ids=[str(held + start + n) for n in range(len(batch))],
                embeddings=vectors[start : start + 5000],
                documents=[clause["text"] for clause in batch],
                metadatas=[{"document": clause["document"], "clause": clause["clause"]} for clause in batch],
            )

    def search(self, question: str) -> None:
        self.collection.query(query_embeddings=self.model.encode([question], show_progress_bar=False), n_results=10)


def measure(data: Path) -> Iterator[Figure]:
    clauses, questions = (rows(data / "rulebooks-en" / name) for name in ("clauses.jsonl", "questions.jsonl"))
    if not find_spec("sentence_transformers"):
        raise Skipped("The peer is missing. Install it with `pip install --group peers`.")
    documents = [list(group) for _, group in groupby(clauses, key=lambda clause: clause["document"])]
    timed = [question["question"] for question in questions[:TIMED_QUESTIONS]]
    with Chroma() as server:
        recipe = Recipe(server.url)
        yield ingestion(documents, recipe)
        yield from quality("default embedder", questions, recall=0.805, precision=0.675)
        yield warm_search("warm search / recipe's", timed, recipe)
        with override_settings(CREWKEEP_CHROMA_URL=server.url):
            reindex_here()
            yield warm_search("warm search through Chroma / recipe's", timed, recipe)
    yield cold_search(timed[:COLD_STARTS])
    yield one_changed_clause(documents[0])


def ingestion(documents: list[Rows], recipe: Recipe) -> Figure:
    if embedder := get_embedder():
        embedder.embed_query("Both sides start with their model loaded.")
    ours = theirs = 0.0
    for turn in range(TURNS):
        clauses = [clause for document in documents[turn::TURNS] for clause in document]
        ours += seconds(partial(load, as_file(clauses)))
        theirs += seconds(partial(recipe.ingest, clauses))
    return Figure(
        "ingestion speed / recipe's", theirs / ours, at_least=2, detail=f"{ours:.0f} s against {theirs:.0f} s"
    )


def warm_search(name: str, questions: list[str], recipe: Recipe) -> Figure:
    ours, theirs = interleaved_medians(questions, partial(search, user=OPERATOR), recipe.search)
    return Figure(name, ours / theirs, at_most=0.8, detail=f"{ours * 1000:.1f} ms against {theirs * 1000:.1f} ms")


def cold_search(questions: list[str]) -> Figure:
    def crewkeep(*arguments: str) -> None:
        manage = Path(__file__).parents[1] / "manage.py"
        subprocess.run([sys.executable, manage, *arguments], check=True, capture_output=True)

    searched, checked = interleaved_medians(questions, partial(crewkeep, "search", "--"), lambda _: crewkeep("check"))
    return Figure(
        "cold search / check", searched / checked, at_most=2.5, detail=f"{searched:.2f} s against {checked:.2f} s"
    )


def one_changed_clause(document: Rows) -> Figure:
    before = PieceEmbedding.objects.count()
    load(as_file([document[0] | {"text": "This clause has changed."}, *document[1:]]))
    embedded = PieceEmbedding.objects.count() - before
    return Figure("pieces embedded for one changed clause", embedded, at_least=1, at_most=1)


def as_file(clauses: Rows) -> Path:
    path = settings.CREWKEEP_HOME / "clauses.jsonl"
    path.write_text("".join(f"{json.dumps(clause)}\n" for clause in clauses), encoding="utf-8")
    return path
