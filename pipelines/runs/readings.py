"""Stores what a run was given, and decides from it what a later attempt or a fork may reuse."""

from collections.abc import Collection, Iterator
from uuid import UUID

from django.db.models import Q, QuerySet
from more_itertools import chunked

from memory import provenance
from memory.database import BATCH_SIZE
from memory.errors import Conflict
from memory.knowledge.access import searched_documents
from memory.knowledge.models import Clause, Document
from memory.models import Block, Contribution, Mention, Message
from pipelines.journal.calls import discard_text
from pipelines.models import Call, Reading, Run
from pipelines.runs.crews import BUILTINS

# The journal's names for a search of the policy documents, and for the tool that makes one.
POLICY_SEARCH = "policies"
POLICY_TOOL = "search_policies"
# Crewkeep's other tools, none of which searches the documents. Any tool that is not named here may.
PLAIN_TOOLS = (
    *("recall", "search_conversations", "remember", "append_core_note", "replace_core_note", "note_for_conversation"),
    *("write_file", "read_file", "list_files", "set_reminder"),
)

DocumentLink = Run.documents.through


def record_reading(run: Run, sources: Collection[str]) -> None:
    Reading.objects.create(run=run, sources=sorted(sources))
    documents: set[int] = set()
    for names in chunked(sources, BATCH_SIZE):
        if clauses := provenance.ids("clause", names):
            documents.update(Clause.objects.filter(pk__in=clauses).values_list("version__document", flat=True))
        for authors in chunked(set(_authors(run, names)), BATCH_SIZE):
            documents.update(_documents_seen_by(authors))
    DocumentLink.objects.bulk_create([DocumentLink(run=run, document_id=id) for id in documents], ignore_conflicts=True)


def _authors(run: Run, names: list[str]) -> Iterator[UUID | None]:
    """The runs that wrote these sources, with None for one that is unknown. They may quote any clause that they saw."""
    yield from map(UUID, provenance.ids("run", names))
    if conversations := provenance.ids("summary", names):
        yield from Run.objects.filter(conversation__in=conversations).values_list("pk", flat=True)
        yield from _run_ids(Contribution.objects.filter(conversation__in=conversations))
    if facts := provenance.ids("fact", names):
        yield from _run_ids(Mention.objects.filter(Q(fact__in=facts) | Q(fact__merged_into__in=facts), event_id=None))
    if provenance.ids("block", names):
        yield from _run_ids(Block.objects.filter(user=run.user_id))
    if messages := provenance.ids("message", names):
        reminders = run.user.reminders.filter(event_id__in=messages)
        yield from _run_ids(reminders)
        delivered = Message.objects.reminders().filter(event_id__in=messages)
        if delivered.exclude(event_id__in=reminders.values("event_id")).exists():
            yield None


def _run_ids(rows: QuerySet) -> QuerySet:
    return rows.exclude(run_id=None).values_list("run_id", flat=True)


def _documents_seen_by(runs: list[UUID | None]) -> QuerySet:
    """A run that a restore has lost may have seen any."""
    if Run.objects.filter(pk__in=runs).exclude(links=Run.Links.LOST).count() < len(runs):
        is_restricted = Q(collection__is_restricted=True) | Q(collection__groups__isnull=False)
        seen = Q(pk__in=DocumentLink.objects.filter(run__in=runs).values("document"))
        return Document.objects.filter(is_restricted | seen).values_list("pk", flat=True)
    return DocumentLink.objects.filter(run__in=runs).values_list("document", flat=True).distinct()


def first_barred_search(run: Run) -> Call | None:
    """The first search in the journal that found a clause which the run's user may no longer read."""
    searches = list(run.calls.filter(kind=Call.Kind.SEARCH, name=POLICY_SEARCH, discarded=False).order_by("id"))
    barred = barred_clauses(run, {row["clause_id"] for search in searches for row in search.result})
    return next((search for search in searches if any(row["clause_id"] in barred for row in search.result)), None)


def saw_barred_clause(run: Run) -> bool:
    return bool(_barred_readings(run) or first_barred_search(run))


def _barred_readings(run: Run) -> set[int]:
    names = {name for sources in run.readings.values_list("sources", flat=True) for name in sources}
    return barred_clauses(run, set(map(int, provenance.ids("clause", names))))


def check_replay(run: Run) -> None:
    """Refuse to go on from a journal in which the crew's own code may have left a clause that is now barred.

    Only Crewkeep's own searches can be made again. Another tool may also have acted, and must not act twice.
    """
    replayed = run.calls.filter(discarded=False)
    if run.crew in BUILTINS or not (replayed.exists() or run.checkpoints.exists()):
        return
    barred = _barred_readings(run)
    if not barred:
        return
    results = run.calls.filter(kind=Call.Kind.SEARCH, name=POLICY_SEARCH).values_list("result", flat=True)
    searched = {row["clause_id"] for rows in results if isinstance(rows, list) for row in rows}
    own_tools = replayed.filter(kind=Call.Kind.TOOL).exclude(name__in=[POLICY_TOOL, *PLAIN_TOOLS])
    # Once the searches have been made again, a tool that is called afterwards has today's rights.
    is_outdated = first_barred_search(run) is not None
    if barred - searched or (is_outdated and own_tools.exclude(outcome=Call.Outcome.INVALID).exists()):
        raise Conflict(f"Run {run.pk} saw a clause that its user may no longer read. Start a new run.")


def usable_clauses(run: Run) -> QuerySet[Clause]:
    """The clauses that a search could give the run's user now."""
    return Clause.objects.filter(version__document__in=searched_documents(user=run.user))


def barred_clauses(run: Run, clauses: set[int]) -> set[int]:
    if not clauses:
        return set()
    return clauses - set(usable_clauses(run).filter(pk__in=clauses).values_list("pk", flat=True))


def discard_barred_clauses(run: Run) -> None:
    """Have the run search again with today's rights. Other tool calls are kept, so that none acts twice.

    Model calls need no discarding: each is known by its prompt, which will now be another.
    """
    check_replay(run)
    if first := first_barred_search(run):
        searches = Q(kind=Call.Kind.SEARCH, name=POLICY_SEARCH) | Q(kind=Call.Kind.TOOL, name=POLICY_TOOL)
        run.calls.filter(searches).update(discarded=True)
        run.checkpoints.filter(finished_at__gte=first.started_at).delete()
        discard_text(run)
        run.note("access_changed", "The user may no longer read a clause that the run had found, so it searches again.")
