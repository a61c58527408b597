"""Stored answers as people and programs read them."""

from collections.abc import Iterable
from dataclasses import dataclass
from uuid import UUID

from django.contrib.auth.models import User
from django.db.models import Prefetch

from memory.errors import NotFound
from memory.knowledge.access import visible_clauses
from memory.knowledge.models import Clause
from pipelines.artifacts.models import Artifact
from pipelines.assistant.models import Citation
from pipelines.assistant.outdated import changes_since
from pipelines.models import Run
from pipelines.runs.crews import ASSISTANT
from pipelines.runs.submission import find_run


@dataclass(frozen=True)
class Cited:
    id: int
    number: int
    document: str
    version: int
    clause: str
    path: tuple[str, ...]
    page: int | None
    quote: str
    # What has become of the clause since the answer: "changed", "removed" or "retired".
    change: str | None = None
    # Some of the clause was recognised in a picture, so it may be misread.
    ocr: bool = False


@dataclass(frozen=True)
class Exchange:
    """A question and what has come of it. Until the run succeeds, it has no answer, basis or citations."""

    run: UUID
    status: str
    session: str | None
    question: str
    answer: str
    basis: str | None
    citations: tuple[Cited, ...]
    # The report's storage key, which `find_artifact` takes.
    report: str | None
    error: str
    # False for a `checked` answer from the time when only the quotes were checked.
    by_sentence: bool = False

    @property
    def is_outdated(self) -> bool:
        return any(cited.change for cited in self.citations)


@dataclass(frozen=True)
class MarkedClause:
    """A clause as it stood when it was cited. Its text is `before`, `quote` and `after`, joined."""

    clause: Clause
    before: str
    quote: str
    after: str
    in_force: bool


def get_exchange(*, user: User, run_id: UUID | str) -> Exchange:
    run = find_run(run_id, user=user)
    if exchange := get_exchanges(user=user, run_ids=[run.pk]).get(run.pk):
        return exchange
    raise NotFound(f"Run {run.pk} is not a question to the policy assistant.")


def get_exchanges(*, user: User, run_ids: Iterable[UUID]) -> dict[UUID, Exchange]:
    """Those of the runs that are this user's questions, in a fixed number of queries. Messages carry the ids."""
    runs = user.runs.filter(pk__in=run_ids, crew=ASSISTANT).select_related("answer", "conversation")
    citations = Prefetch("answer__citations", Citation.objects.select_related("clause__version__document"))
    runs = runs.prefetch_related(citations, "artifacts")
    changes = changes_since([each for run in runs if hasattr(run, "answer") for each in run.answer.citations.all()])
    return {run.pk: _exchange(run, changes) for run in runs}


def open_citation(*, user: User, citation_id: int) -> MarkedClause:
    """Only for the person who asked, and only while they may read the clause's collection."""
    citations = Citation.objects.filter(answer__run__user=user, clause__in=visible_clauses(user=user))
    citation = citations.select_related("clause__version__document").filter(pk=citation_id).first()
    if citation is None:
        raise NotFound("There is no such citation.")
    clause, end = citation.clause, citation.start + len(citation.quote)
    in_force = clause.version.document.versions.in_force().filter(pk=clause.version_id).exists()
    return MarkedClause(clause, clause.text[: citation.start], citation.quote, clause.text[end:], in_force)


def _exchange(run: Run, changes: dict[int, str]) -> Exchange:
    answer = getattr(run, "answer", None)
    return Exchange(
        run=run.pk,
        status=run.status,
        session=run.conversation.session if run.conversation else None,
        question=str(run.inputs.get("question", "")),
        answer=run.output,
        basis=answer.basis if answer else None,
        citations=tuple(_cited(each, changes.get(each.pk)) for each in answer.citations.all()) if answer else (),
        report=next((file.key for file in run.artifacts.all() if file.kind == Artifact.Kind.REPORT), None),
        error=run.error,
        by_sentence=bool(answer and answer.by_sentence),
    )


def _cited(citation: Citation, change: str | None) -> Cited:
    clause = citation.clause
    return Cited(
        id=citation.pk,
        number=citation.number,
        document=clause.version.document.name,
        version=clause.version.number,
        clause=clause.label,
        path=tuple(clause.path),
        page=clause.page,
        quote=citation.quote,
        change=change,
        ocr=clause.ocr,
    )
