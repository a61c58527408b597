"""Applies a decision to the database. Each step can be repeated, and holds a transaction for one batch only.

No query by ids also names the user, because SQLite would then prefer the user's index and walk all of their rows.
"""

import re
import time
import uuid
from collections import defaultdict
from collections.abc import Callable, Iterable
from datetime import datetime
from typing import TypeVar

from django.contrib.auth.models import User
from django.db import connection, transaction
from django.db.models import CharField, F, QuerySet
from django.db.models.functions import Cast
from django.utils import timezone
from more_itertools import chunked

from archive.cold.decision import BLANK, BLANK_CALL, Decision, note_for
from archive.forgetting.holdings import conversation_name
from memory import provenance, redis_server, storage
from memory.chats.conversations import drop_windows
from memory.chats.summaries import sentences
from memory.facts.deletion import delete_facts
from memory.jobs.job import UNFINISHED, Status, cancel
from memory.models import Block, Conversation, Embedding, ForgottenMessage, Message, RecallLog, Summary
from memory.models.chats import Role
from memory.models.facts import get_memory, writing
from memory.recall.cache import note_archive_change
from memory.recall.recollections import SUMMARY_PREFIX
from pipelines.artifacts.models import Artifact
from pipelines.assistant.models import Answer
from pipelines.journal.calls import clear_streams
from pipelines.learning.models import Learning
from pipelines.models import Approval, Call, Checkpoint, Event, FlowState, KnowledgeVector, Run
from pipelines.reminders.models import Reminder
from pipelines.runs.scratch import remove_scratch_of

T = TypeVar("T")

BATCH = 200


def apply(user: User | None, decision: Decision) -> None:
    """A team's decision has no user, and only facts."""
    if user is None:
        _in_batches(provenance.ids("fact", decision.removed), delete_facts)
    else:
        stop_runs(user, decision)
        stop_learning(user, decision)
        remove_facts(user, decision)
        remove_reminders(user, decision)
        record_forgotten_messages(user, decision)
        remove_messages(user, decision)
        # Recall's indexes let go of archived messages now, before their objects are rewritten.
        note_archive_change(user)
        remove_recalls(user, decision)
        remove_notes(user, decision)
        cut_blocks(user, decision)
        remake_summaries(user, decision)
        clear_runs(decision)
        remove_files(user, decision)
    # From here on, a run that read anything before these steps reads it again before it uses it.
    working = (user.runs if user else Run.objects).filter(status=Status.RUNNING)
    working.update(forgettings=F("forgettings") + 1)


def stop_runs(user: User, decision: Decision) -> None:
    for run in user.runs.filter(status__in=UNFINISHED):
        if provenance.run(run.pk) in decision.cleared:
            cancel(run)


def stop_learning(user: User, decision: Decision) -> None:
    """Delete the learning jobs of its sources. Otherwise a message that was kept would teach the fact again."""
    jobs = user.learnings.values_list("pk", "question__event_id")
    _delete(Learning.objects.all(), [pk for pk, question in jobs if provenance.message(question) in decision.unlearned])


def remove_facts(user: User, decision: Decision) -> None:
    chosen = set(provenance.ids("fact", decision.removed))
    _in_batches([pk for pk in user.facts.values_list("pk", flat=True) if str(pk) in chosen], delete_facts)


def remove_reminders(user: User, decision: Decision) -> None:
    gone, kept = [], []
    for pk, event_id, run_id in user.reminders.values_list("pk", "event_id", "run"):
        name = provenance.message(event_id)
        if name in decision.kept:
            kept.append(pk)
        elif name in decision.removed or provenance.run(str(run_id)) in decision.marked:
            gone.append(pk)
    _delete(Reminder.objects.all(), gone)
    _in_batches(kept, lambda pks: Reminder.objects.filter(pk__in=pks).update(is_withheld=True))


def cancel_reminders_again(user: User, decision: Decision, made_at: datetime) -> None:
    """For a restored backup. The decision could not read a reminder that the person had cancelled by then."""
    earlier = user.reminders.filter(run=None, created_at__lt=made_at).values_list("pk", "created_at")
    _delete(Reminder.objects.all(), [pk for pk, set_at in earlier if set_at.timestamp() not in decision.reminders])


def record_forgotten_messages(user: User, decision: Decision) -> None:
    """Their ids keep an import or a repeated call from storing them again."""

    def record(ids: list[str]) -> None:
        rows = [ForgottenMessage(user=user, event_id=id) for id in ids]
        ForgottenMessage.objects.bulk_create(rows, ignore_conflicts=True)

    _in_batches(provenance.ids("message", decision.removed), record)


def remove_messages(user: User, decision: Decision) -> None:
    gone, replaced, withheld = [], [], []
    columns = ("pk", "event_id", "run_id", "role", "is_trace", "is_withheld")
    for row in user.messages.values_list(*columns, named=True).iterator():
        name, run = provenance.message(row.event_id), provenance.run(str(row.run_id))
        if name in decision.removed or (row.is_trace and run in decision.cleared):
            gone.append(row.pk)
        elif name in decision.replaced:
            replaced.append(row.pk)
        elif not row.is_withheld and (name in decision.kept or (run in decision.marked and row.role != Role.USER)):
            withheld.append(row.pk)
    _delete(Message.objects.only("pk"), gone)
    _in_batches(replaced, _leave_notes)
    _in_batches(replaced + withheld, _withhold)


def _leave_notes(pks: list[int]) -> None:
    for pk, content in Message.objects.filter(pk__in=pks).values_list("pk", "content"):
        Message.objects.filter(pk=pk).update(content=note_for(content), is_withheld=True)


def _withhold(pks: list[int]) -> None:
    Message.objects.filter(pk__in=pks).update(is_withheld=True)
    Embedding.objects.filter(message__in=pks).delete()


def remove_recalls(user: User, decision: Decision) -> None:
    """Before the summaries go, because a hit names a summary by its row."""
    summaries = user.summaries.values_list("pk", "conversation")
    hidden = {f"{SUMMARY_PREFIX}{pk}" for pk, conversation in summaries if str(conversation) in decision.summaries}
    hidden.update(provenance.ids("fact", decision.removed))
    hidden.update(provenance.ids("message", decision.removed | decision.replaced))
    gone = []
    for pk, created_at, run_id, hits in user.recalls.values_list("pk", "created_at", "run_id", "hits").iterator():
        is_chosen = f"recall:{created_at.timestamp()}" in decision.removed
        is_of_cleared_run = provenance.run(str(run_id)) in decision.cleared
        if is_chosen or is_of_cleared_run or any(hit["id"] in hidden for hit in hits):
            gone.append(pk)
    _delete(RecallLog.objects.all(), gone)
    for entry_id in provenance.ids("rejected", decision.removed):
        user.rejected_messages.filter(entry_id=entry_id).delete()


def remove_notes(user: User, decision: Decision) -> None:
    def goes(conversation: Conversation, label: str) -> bool:
        name, author = provenance.note(conversation.pk, label), conversation.state_authors.get(label)
        return name in decision.removed or (provenance.run(author) in decision.marked and name not in decision.spared)

    def remove(pks: list[int]) -> None:
        for conversation in Conversation.objects.filter(pk__in=pks).order_by("pk").select_for_update(no_key=True):
            for label in [label for label in conversation.state if goes(conversation, label)]:
                del conversation.state[label]
                conversation.state_authors.pop(label, None)
            conversation.revision = uuid.uuid4()
            conversation.save(update_fields=["state", "state_authors", "revision"])

    noted = user.conversations.exclude(state={})
    _in_batches([each.pk for each in noted if any(goes(each, label) for label in each.state)], remove)


def cut_blocks(user: User, decision: Decision) -> None:
    """The sentences leave every version, so also one that was written since the plan."""
    if not decision.sentences:
        return
    with writing(get_memory(user=user)):
        blocks = list(user.blocks.all())
        going: dict[str, set[str]] = defaultdict(set)
        for block in blocks:
            count, *positions = decision.sentences.get(provenance.block(block.label, block.version), [0])
            parts = sentences(block.text)
            # A version that has been cut already has fewer sentences.
            if count == len(parts):
                going[block.label].update(parts[position] for position in positions)
        for block in blocks:
            if going[block.label].intersection(sentences(block.text)):
                Block.objects.filter(pk=block.pk).update(text=_without(block.text, going[block.label]))


def _without(text: str, going: set[str]) -> str:
    lines = []
    for line in text.splitlines():
        kept = " ".join(sentence for sentence in sentences(line) if sentence not in going)
        if going.isdisjoint(sentences(line)):
            lines.append(line)
        elif kept:
            lines.append(re.sub("(?<=[。！？；]) ", "", kept))
    return "\n".join(lines).strip()


def remake_summaries(user: User, decision: Decision) -> None:
    """A new revision makes the hot window stale, and keeps a summary that is being written from being stored."""

    def remake(pks: list[int]) -> None:
        Conversation.objects.filter(pk__in=pks).update(revision=uuid.uuid4(), summary_due_at=timezone.now())
        Summary.objects.filter(conversation__in=pks).delete()

    conversations = list(user.conversations.only("user", "created_at").order_by("pk"))
    _in_batches([each.pk for each in conversations if str(each.pk) in decision.summaries], remake)
    gone = [each.pk for each in conversations if conversation_name(each) in decision.removed]
    _delete(Conversation.objects.all(), gone)
    if redis := redis_server.client():
        # While Redis is down, the windows are never read, being stale, and soon expire.
        transaction.on_commit(lambda: drop_windows(redis, user.pk), robust=True)


def clear_runs(decision: Decision) -> None:
    def clear(ids: list[str]) -> None:
        runs = list(Run.objects.filter(pk__in=ids).order_by("pk").select_for_update(no_key=True))
        Call.objects.filter(run__in=ids).update(**BLANK_CALL)
        Call.objects.filter(run__in=ids, outcome=Call.Outcome.INVALID).update(name=BLANK)
        Checkpoint.objects.filter(run__in=ids).update(output=BLANK, data=None, step=None, agent="")
        clear_streams(runs)
        FlowState.objects.filter(run__in=ids).delete()
        KnowledgeVector.objects.filter(run__in=ids).delete()
        Event.objects.filter(run__in=ids).exclude(detail="").update(detail=BLANK)
        # Under another key, no decision passes to a draft of a later attempt.
        Approval.objects.filter(run__in=ids).update(draft=BLANK, comment="", key=Cast("pk", CharField()))
        Learning.objects.filter(run_id__in=ids).exclude(error="").update(error=BLANK)
        Run.objects.filter(pk__in=ids).exclude(error="").update(error=BLANK)
        Run.objects.filter(pk__in=ids, cleared="").update(cleared=Run.Cleared.JOURNAL)
        _blank_inputs(runs, decision)
        _remove_outputs(runs, decision)
        for run in runs:
            remove_scratch_of(run.pk)

    _in_batches(provenance.ids("run", decision.cleared), clear)


def _blank_inputs(runs: list[Run], decision: Decision) -> None:
    for run in runs:
        if blanked := decision.inputs.get(provenance.run(run.pk)):
            inputs = {label: BLANK if label in blanked else value for label, value in run.inputs.items()}
            run.row().update(inputs=inputs, cleared=Run.Cleared.INPUTS)


def _remove_outputs(runs: list[Run], decision: Decision) -> None:
    by_note = defaultdict(list)
    for run in runs:
        name = provenance.run(run.pk)
        if name in decision.marked and name not in decision.kept and (run.output or run.data):
            by_note[note_for(run.output)].append(run.pk)
    for note, pks in by_note.items():
        Run.objects.filter(pk__in=pks).update(output=note, data=None)
        # The citations would still tell what it was about.
        Answer.objects.filter(run__in=pks).delete()


def remove_files(user: User, decision: Decision) -> None:
    """Last, as it needs storage. Until a file's object has gone, its row stays to say so, and no run can read it."""
    reached = {}
    for pk, key, run_id in user.artifacts.values_list("pk", "key", "run"):
        if provenance.file(key) in decision.removed or provenance.run(run_id) in decision.marked:
            reached[pk] = key
    _in_batches(reached, lambda pks: Artifact.objects.filter(pk__in=pks).update(is_withheld=True))
    for pk, key in reached.items():
        if provenance.file(key) not in decision.kept:
            storage.delete(key)
            Artifact.objects.filter(pk=pk).delete()


def _delete(rows: QuerySet, pks: Iterable[object]) -> None:
    _in_batches(pks, lambda batch: rows.filter(pk__in=batch).delete())


def _in_batches(items: Iterable[T], work: Callable[[list[T]], object]) -> None:
    held = 0.0
    for batch in chunked(items, BATCH):
        # SQLite's writers do not queue but try again after a sleep, so they get in only if the lock is often free.
        if connection.vendor == "sqlite":
            time.sleep(held)
        started = time.monotonic()
        with transaction.atomic():
            work(batch)
        held = min(time.monotonic() - started, 0.25)
