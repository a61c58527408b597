"""What a run adds to its stream as it works, and what it takes back. `pipelines.runs.streams` reads it.

Text comes in parts. A crew's part is one model call, under that call's label, and an answer is one part.
Each function is called in a transaction that has locked the run's row.
"""

from collections.abc import Collection, Sequence

from memory.batches import batches
from pipelines.models import Call, Run, Update

WORDED = (Update.Kind.TEXT, Update.Kind.SENTENCE)


def tell_of_call(run: Run, call: Call) -> None:
    """Never its request or its result: a prompt holds a crew's instructions, and a reply may be unchecked."""
    if call.kind == Call.Kind.TOOL:
        tell_of_tool(run, call, state=call.outcome)
    elif call.kind != Call.Kind.VALUE:
        run.tell(Update.Kind.STEP, kind=call.kind, name=call.name, task=call.task, agent=call.agent)


def tell_of_tool(run: Run, call: Call, *, state: str) -> None:
    run.tell(Update.Kind.TOOL_CALL, call=call.label, name=call.name, task=call.task, agent=call.agent, state=state)


def discard(run: Run, parts: Collection[str] | None = None) -> None:
    """Take back the text of these parts, or of all. Whoever comes later never gets it."""
    written = {pk: part for pk, part in _parts_by_update(run).items() if parts is None or part in parts}
    if written:
        for batch in batches(written):
            Update.objects.filter(pk__in=batch).delete()
        run.tell(Update.Kind.DISCARD, parts=list(dict.fromkeys(written.values())))


def discard_unfinished(run: Run) -> None:
    """At the start of an attempt, which will write again whatever the journal does not replay."""
    replayed = run.calls.filter(kind=Call.Kind.MODEL, discarded=False).only("run", "key", "occurrence")
    discard(run, set(_parts_by_update(run).values()) - {call.label for call in replayed})


def clear_streams(runs: Sequence[Run]) -> None:
    """For forgetting. A client that is still connected is told to drop what it has."""
    Update.objects.filter(run__in=runs).delete()
    Update.objects.bulk_create(Update(run=run, kind=Update.Kind.DISCARD, data={"parts": None}) for run in runs)


def _parts_by_update(run: Run) -> dict[int, str]:
    rows = run.updates.filter(kind__in=WORDED).order_by("id").values_list("pk", "data")
    return {pk: data["part"] for pk, data in rows.iterator()}
