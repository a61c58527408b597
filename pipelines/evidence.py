"""The numbered clauses that a run has found.

The numbers are read from the run's journalled searches. A resumed run replays its tool calls without running them,
so a list kept in memory would lose the clauses that the search tool found.
"""

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import PurePath
from typing import Any

from django.conf import settings

from memory import provenance
from memory.knowledge.models import Clause
from memory.knowledge.retrieval import Hit, search
from memory.text import estimate_tokens
from pipelines.execution import Execution
from pipelines.models import Call
from pipelines.runs.readings import POLICY_SEARCH, usable_clauses

# Of a longer clause, such as a table of 200 rows, a model is shown this much around the part that matched.
SHOWN_CHARACTERS = 1500
# Less of a clause than this says too little to be worth its place in a prompt.
MIN_SHOWN_CHARACTERS = 250
NOTHING_FOUND = "No clause was found."

# A found clause, as the journal holds it.
Row = dict[str, Any]
ROW_FIELDS = ("excerpt", "is_close", "section", "coverage")


@dataclass(frozen=True)
class Evidence:
    number: int
    clause: Clause
    excerpt: str = ""
    # Whether it is close enough to the question to be quoted with no model's judgement.
    is_close: bool = False
    # In a comparison of versions, the change that it belongs to, and on which side.
    section: str = ""
    # Its share of the telling words of the question.
    coverage: float = 0
    characters: int = field(default=SHOWN_CHARACTERS, compare=False)

    @property
    def span(self) -> tuple[int, int]:
        text = self.clause.text
        middle = max(text.find(self.excerpt), 0) + len(self.excerpt) // 2
        start = max(min(middle - self.characters // 2, len(text) - self.characters), 0)
        end = min(start + self.characters, len(text))
        # A cut inside a word or a number would make another of it.
        while 0 < start < middle and text[start - 1] not in " \n。；，":
            start += 1
        while middle < end < len(text) and text[end] not in " \n。；，":
            end -= 1
        return start, end

    @property
    def shown(self) -> str:
        start, end = self.span
        return ("… " if start else "") + self.clause.text[start:end] + (" …" if end < len(self.clause.text) else "")

    @property
    def place(self) -> str:
        clause = self.clause
        label = [] if clause.text.startswith(clause.label) and not self.span[0] else [clause.label]
        return " > ".join([clause.version.document.name, *clause.path, *label])

    @property
    def subject(self) -> str:
        version = self.clause.version
        return ": ".join([version.title or PurePath(version.document.name).stem, *self.clause.path[-1:]])

    @property
    def edition(self) -> str:
        return f"(version {self.clause.version.number}, from {self.clause.version.effective_on})"


def search_more(execution: Execution, query: str, day: date | None = None) -> list[Evidence]:
    def find() -> list[Row]:
        hits = search(query, user=execution.user, limit=settings.CREWKEEP_ANSWER_CLAUSES, as_of=day)
        return [row_of_hit(hit) for hit in hits]

    return gather_evidence(execution, {"query": query, "as_of": day}, find)


def gather_evidence(execution: Execution, request: Any, find: Callable[[], list[Row]]) -> list[Evidence]:
    """Every way of finding clauses goes through here, so that they are journalled, linked and checked for access."""

    def produce() -> list[Row]:
        with provenance.choosing():
            found = find()
        provenance.seen(provenance.clause(row["clause_id"]) for row in found)
        return found

    rows = execution.record(Call.Kind.SEARCH, POLICY_SEARCH, request, produce)
    numbers = _numbers(execution)
    readable = usable_clauses(execution.run).select_related("version__document")
    clauses = readable.in_bulk([row["clause_id"] for row in rows])
    evidence = []
    for row in rows:
        if clause := clauses.get(row["clause_id"]):
            details = {name: row[name] for name in ROW_FIELDS if name in row}
            evidence.append(Evidence(numbers[clause.pk], clause, **details))
    return evidence


def row_for(clause: Clause, *, section: str = "") -> Row:
    place = {"clause_id": clause.pk, "document": clause.version.document.name, "clause": clause.label}
    return place | {"excerpt": "", "is_close": True, "section": section}


def fitted(evidence: Sequence[Evidence], tokens: int) -> list[Evidence]:
    """The first clauses that fit. A long one is cut down around its match, so that it leaves room for the next."""
    kept: list[Evidence] = []
    for position, item in enumerate(evidence):
        share = tokens if position == len(evidence) - 1 else tokens * 2 // 3
        while _cost(item) > share and item.characters > MIN_SHOWN_CHARACTERS:
            item = replace(item, characters=item.characters * 4 // 5)
        if kept and _cost(item) > tokens:
            break
        kept.append(item)
        tokens -= _cost(item)
    return kept


def describe(evidence: Iterable[Evidence], *, day: date | None = None, is_bare: bool = False) -> str:
    """The clauses as a model reads them. Where there is a choice of versions, they say which they are from.

    A small model copies numbers and headings into its answer, so for it the clauses are bare.
    """
    entries, dated = [], set()
    for item in evidence:
        version = item.clause.version
        heading = [] if is_bare else [f"[{item.number}]", item.place]
        if (day or version.number > 1) and version not in dated:
            heading.append(item.edition)
            dated.add(version)
        entries.append(f"{' '.join(heading)}\n{item.shown}".strip())
    return "\n\n".join(entries) or NOTHING_FOUND


def _cost(item: Evidence) -> int:
    # The digits of a heading and a date cost a token each.
    return estimate_tokens(describe([item])) + 12


def row_of_hit(hit: Hit) -> Row:
    return {"clause_id": hit.clause_id, "document": hit.document, "clause": hit.clause, "excerpt": hit.excerpt}


def _numbers(execution: Execution) -> dict[int, int]:
    """Each clause keeps the number that it got when it was first found."""
    searches = execution.run.calls.filter(kind=Call.Kind.SEARCH, name=POLICY_SEARCH, discarded=False).order_by("id")
    numbers: dict[int, int] = {}
    for result in searches.values_list("result", flat=True):
        for row in result or []:
            numbers.setdefault(row["clause_id"], len(numbers) + 1)
    return numbers
