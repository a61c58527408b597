"""The numbered clauses that a run has shown to its agents.

The numbers are read from the run's journalled searches. A resumed run replays its tool calls without running them,
so a list kept in memory would lose the clauses that the search tool found.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from django.conf import settings

from memory import provenance
from memory.knowledge.models import Clause
from memory.knowledge.retrieval import Hit, search
from pipelines.assistant.relevance import find_clauses
from pipelines.execution import Execution
from pipelines.models import Call
from pipelines.runs.readings import CLAUSES_SHOWN, POLICY_SEARCH, usable_clauses

# Of a longer clause, such as a table of 200 rows, a model is shown this much around the part that matched.
SHOWN_CHARACTERS = 1500


@dataclass(frozen=True)
class Evidence:
    number: int
    clause: Clause
    excerpt: str
    # Whether it is close enough to the question to be quoted with no model's judgement.
    is_close: bool = False

    @property
    def shown(self) -> str:
        text = self.clause.text
        middle = max(text.find(self.excerpt), 0) + len(self.excerpt) // 2
        start = max(min(middle - SHOWN_CHARACTERS // 2, len(text) - SHOWN_CHARACTERS), 0)
        end = start + SHOWN_CHARACTERS
        return ("… " if start else "") + text[start:end] + (" …" if end < len(text) else "")


def search_for_question(execution: Execution, question: str, earlier: Sequence[str]) -> list[Evidence]:
    def find() -> list[dict[str, Any]]:
        limit = settings.CREWKEEP_ANSWER_CLAUSES
        found = find_clauses(user=execution.user, question=question, earlier=earlier, limit=limit)
        return [_row(match.hit) | {"is_close": match.is_close} for match in found]

    return _numbered(execution, {"query": question, "earlier": earlier}, find)


def search_more(execution: Execution, query: str) -> list[Evidence]:
    def find() -> list[dict[str, Any]]:
        return [_row(hit) for hit in search(query, user=execution.user, limit=settings.CREWKEEP_ANSWER_CLAUSES)]

    return _numbered(execution, {"query": query}, find)


def evidence_so_far(execution: Execution) -> list[Evidence]:
    # The count is journalled, because on a later attempt the journal also holds the searches that came after this.
    rows = _first_sightings(execution)
    count = execution.record(Call.Kind.VALUE, CLAUSES_SHOWN, None, lambda: len(rows))
    return _load(execution, enumerate(rows[:count], start=1))


def describe(evidence: Iterable[Evidence]) -> str:
    """The clauses as a model reads them."""
    entries = []
    for item in evidence:
        clause = item.clause
        place = " > ".join([clause.version.document.name, *clause.path, clause.label])
        entries.append(f"[{item.number}] {place}\n{item.shown}")
    return "\n\n".join(entries) or "No clause was found."


def _row(hit: Hit) -> dict[str, Any]:
    return {"clause_id": hit.clause_id, "document": hit.document, "clause": hit.clause, "excerpt": hit.excerpt}


def _numbered(execution: Execution, request: Any, find: Callable[[], list[dict[str, Any]]]) -> list[Evidence]:
    def produce() -> list[dict[str, Any]]:
        with provenance.choosing():
            found = find()
        provenance.seen(provenance.clause(row["clause_id"]) for row in found)
        return found

    rows = execution.record(Call.Kind.SEARCH, POLICY_SEARCH, request, produce)
    numbers = {row["clause_id"]: number for number, row in enumerate(_first_sightings(execution), start=1)}
    return _load(execution, ((numbers[row["clause_id"]], row) for row in rows))


def _first_sightings(execution: Execution) -> list[dict[str, Any]]:
    searches = execution.run.calls.filter(kind=Call.Kind.SEARCH, name=POLICY_SEARCH, discarded=False).order_by("id")
    rows: dict[int, dict[str, Any]] = {}
    for result in searches.values_list("result", flat=True):
        for row in result or []:
            rows.setdefault(row["clause_id"], row)
    return list(rows.values())


def _load(execution: Execution, numbered: Iterable[tuple[int, dict[str, Any]]]) -> list[Evidence]:
    rows = dict(numbered)
    readable = usable_clauses(execution.run).select_related("version__document")
    clauses = readable.in_bulk([row["clause_id"] for row in rows.values()])
    return [
        Evidence(number, clauses[row["clause_id"]], row["excerpt"], row.get("is_close", False))
        for number, row in rows.items()
        if row["clause_id"] in clauses
    ]
