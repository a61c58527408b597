"""Stores what a run was given, and decides from it what a later attempt or a fork may reuse."""

from collections.abc import Collection, Iterable

from django.db.models import Q, QuerySet

from memory import provenance
from memory.batches import batches
from memory.knowledge.access import searched_documents
from memory.knowledge.models import Clause
from memory.models import Block, Mention
from pipelines.models import Call, Reading, Run

# The journal's names for a search of the policy documents, for the tool that makes one, and for a count of its hits.
POLICY_SEARCH = "policies"
POLICY_TOOL = "search_policies"
CLAUSES_SHOWN = "clauses shown"

DocumentLink = Run.documents.through


def record_reading(run: Run, sources: Collection[str]) -> None:
    Reading.objects.create(run=run, sources=sorted(sources))
    documents: set[int] = set()
    for names in batches(sources):
        if clauses := provenance.ids("clause", names):
            documents.update(Clause.objects.filter(pk__in=clauses).values_list("version__document", flat=True))
        for authors in _authors(run, names):
            documents.update(DocumentLink.objects.filter(run__in=authors).values_list("document", flat=True).distinct())
    DocumentLink.objects.bulk_create([DocumentLink(run=run, document_id=id) for id in documents], ignore_conflicts=True)


def _authors(run: Run, names: list[str]) -> Iterable[Collection[str] | QuerySet]:
    """The runs that wrote these sources. Their words may quote any clause that they saw."""
    if runs := provenance.ids("run", names):
        yield runs
    if conversations := provenance.ids("summary", names):
        yield Run.objects.filter(conversation__in=conversations)
    if facts := provenance.ids("fact", names):
        written = Mention.objects.filter(Q(fact__in=facts) | Q(fact__merged_into__in=facts), event_id=None)
        yield written.values("run_id")
    if provenance.ids("block", names):
        yield Block.objects.filter(user=run.user_id).values("run_id")
    if messages := provenance.ids("message", names):
        yield Run.objects.filter(user=run.user_id, reminders__event_id__in=messages)


def first_barred_search(run: Run) -> Call | None:
    """The first search in the journal that found a clause which the run's user may no longer read."""
    searches = list(run.calls.filter(kind=Call.Kind.SEARCH, name=POLICY_SEARCH, discarded=False).order_by("id"))
    barred = barred_clauses(run, {row["clause_id"] for search in searches for row in search.result})
    return next((search for search in searches if any(row["clause_id"] in barred for row in search.result)), None)


def saw_barred_clause(run: Run) -> bool:
    names = {name for sources in run.readings.values_list("sources", flat=True) for name in sources}
    return bool(barred_clauses(run, set(map(int, provenance.ids("clause", names)))) or first_barred_search(run))


def usable_clauses(run: Run) -> QuerySet[Clause]:
    """Those that a search could give the run's user now."""
    return Clause.objects.filter(version__document__in=searched_documents(user=run.user))


def barred_clauses(run: Run, clauses: set[int]) -> set[int]:
    if not clauses:
        return set()
    return clauses - set(usable_clauses(run).filter(pk__in=clauses).values_list("pk", flat=True))


def discard_barred_clauses(run: Run) -> None:
    """Have the run search again with today's rights. Other tool calls are kept, so that none acts twice.

    Model calls need no discarding: each is known by its prompt, which will now be another.
    """
    if first := first_barred_search(run):
        searches = Q(kind=Call.Kind.SEARCH, name=POLICY_SEARCH) | Q(kind=Call.Kind.TOOL, name=POLICY_TOOL)
        run.calls.filter(searches | Q(kind=Call.Kind.VALUE, name=CLAUSES_SHOWN)).update(discarded=True)
        run.checkpoints.filter(finished_at__gte=first.started_at).delete()
        run.note("access_changed", "The user may no longer read a clause that the run had found, so it searches again.")
