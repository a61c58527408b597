"""With no model: how often an uncovered question is called so, and a covered one gets a relevant clause."""

from collections.abc import Iterator
from pathlib import Path
from statistics import mean

from django.conf import settings

from benchmarks.clause_sets import load, rows
from benchmarks.harness import Figure
from memory.users import get_user
from pipelines.assistant.citations import QUOTED_CLAUSES
from pipelines.assistant.relevance import find_clauses


def measure(data: Path) -> Iterator[Figure]:
    covered, uncovered = (rows(data / "guidance-en" / name) for name in ("questions.jsonl", "not-covered.jsonl"))
    load(data / "guidance-en" / "clauses.jsonl")
    user = get_user("asker")

    def quoted(question: str) -> set[tuple[str, str]]:
        matches = find_clauses(user=user, question=question, earlier=[], limit=settings.CREWKEEP_ANSWER_CLAUSES)
        close = [(match.hit.document, match.hit.clause) for match in matches if match.is_close]
        return set(close[:QUOTED_CLAUSES])

    refused = mean(not quoted(row["question"]) for row in uncovered)
    yield Figure("uncovered questions called so", refused, at_least=0.40, detail=f"{len(uncovered)} questions")
    found = mean(
        not quoted(row["question"]).isdisjoint((each["document"], each["clause"]) for each in row["relevant"])
        for row in covered
    )
    yield Figure(
        "covered questions that quote a relevant clause", found, at_least=0.72, detail=f"{len(covered):,} questions"
    )
