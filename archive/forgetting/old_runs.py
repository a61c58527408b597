"""Gives links to runs that have none, such as those of release 1.0.0, from the wording of their journals.

This is done once for each run. A run counts as having seen a fact or message if a sentence of that is in its inputs,
or in anything that it recalled or passed to a tool.
"""

from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime
from typing import Any, NamedTuple

from django.contrib.auth.models import User
from django.db import transaction
from django.utils import timezone

from archive.cold.history import pending_decisions, read_segment
from archive.cold.objects import Record, Unreadable
from archive.forgetting.holdings import HeldFacts, Holdings, text_of, texts_in
from archive.forgetting.wording import Sentences
from archive.models import MovedJournal, Segment
from memory import provenance
from memory.jobs.processes import stop_requested
from memory.models import Block, Conversation, Mention
from pipelines.assistant.models import Citation
from pipelines.models import Call, Run
from pipelines.runs.readings import POLICY_SEARCH, record_reading

# A policy's sentence may be in a thousand answers. A prompt had it from one of the latest.
LATEST = 5
CALL_FIELDS = ("kind", "name", "request", "result")


class PossibleSource(NamedTuple):
    since: datetime
    names: tuple[str, ...]


def link_all_old_runs() -> None:
    for user in User.objects.filter(pk__in=Run.objects.filter(links=Run.Links.UNRECORDED).values("user")):
        if not stop_requested():
            link_old_runs(Holdings(user))


def runs_with(texts: list[str], holdings: Holdings) -> set[str]:
    """The runs whose journals hold one of these texts, for which no row is left to link them to."""
    wanted = Sentences(texts)
    journals = _journals(holdings.user, holdings.runs)
    return {name for name, calls in journals if any(map(wanted.copied_in, _texts(calls)))}


def link_old_runs(holdings: Holdings) -> None:
    """Store the links, and add them to the holdings."""
    _link_delivered_reminders(holdings)
    old = {name: run for name, run in holdings.runs.items() if run.links == Run.Links.UNRECORDED}
    if not old:
        return
    known = _known_sentences(holdings, crews={run.crew for run in old.values()})
    recalled = _recalled_facts(holdings.user)
    found, writes = {}, {}
    for name, calls in _journals(holdings.user, old):
        found[name] = recalled[name] | set(_seen(old[name], calls, known, holdings))
        writes[name] = [call for call in calls if call["kind"] in (Call.Kind.TOOL, Call.Kind.VALUE)]

    notes = _UnsignedNotes(holdings)
    # Oldest first, because a run inherits the documents of those whose words it saw.
    for name, run in old.items():
        if name not in found:
            continue
        with transaction.atomic():
            notes.sign(run, writes[name])
            record_reading(run, found[name])
            run.row().update(links=Run.Links.RECORDED)
        run.links = Run.Links.RECORDED
        holdings.readings[name] |= found[name]


def _known_sentences(holdings: Holdings, *, crews: set[str]) -> Sentences:
    sources = [
        (message.content, PossibleSource(message.created_at, message.sources))
        for message in holdings.messages.values()
        if not message.is_trace
    ]
    for memory in (holdings.memory, HeldFacts(team__in=crews)):
        sources += [
            (fact.text, PossibleSource(min(fact.valid_from, fact.created_at), (name,)))
            for name, fact in memory.facts.items()
        ]
    sources += [(block.text, PossibleSource(block.created_at, (name,))) for name, block in holdings.blocks.items()]
    for id, summary in holdings.summaries.items():
        sources.append(
            (summary.text, PossibleSource(summary.created_at, (provenance.summary(id, summary.created_at),)))
        )

    known = Sentences()
    for text, source in sorted(sources, key=lambda pair: pair[1].since):
        known.add(text, source)
    return known


def _recalled_facts(user: User) -> dict[str, set[str]]:
    recalled: dict[str, set[str]] = defaultdict(set)
    for run_id, hits in user.recalls.exclude(run_id=None).values_list("run_id", "hits").iterator():
        recalled[provenance.run(str(run_id))].update(
            provenance.fact(hit["id"]) for hit in hits if hit["kind"] == "fact"
        )
    return recalled


def _journals(user: User, runs: dict[str, Run]) -> Iterator[tuple[str, list[Record]]]:
    """The calls of each run, in whichever tier they are. A run whose object is damaged is left for another time."""
    moved = MovedJournal.objects.filter(run__user=user).values_list("run", "segment")
    segments = {provenance.run(run): segment for run, segment in moved if provenance.run(run) in runs}
    for name, run in runs.items():
        if name not in segments:
            yield name, [dict(call) for call in run.calls.exclude(kind=Call.Kind.MODEL).values(*CALL_FIELDS)]
    decisions = pending_decisions(user.pk)
    for segment in Segment.objects.in_bulk(set(segments.values())).values():
        with suppress(Unreadable):
            for journal in read_segment(segment, decisions):
                name = provenance.run(journal["run_id"])
                if segments.get(name) == segment.pk:
                    yield name, [call for call in journal["calls"] if call["kind"] != Call.Kind.MODEL]


def _texts(calls: list[Record]) -> set[str]:
    return {text for call in calls for text in texts_in([call["request"], call["result"]])}


def _seen(run: Run, calls: list[Record], known: Sentences, holdings: Holdings) -> Iterator[str]:
    ended = run.finished_at or timezone.now()
    for text in _texts(calls) | set(texts_in(run.inputs)):
        for sources in known.copied_in(text):
            end = bisect_right(sources, ended, key=lambda source: source.since)
            yield from (name for source in sources[max(end - LATEST, 0) : end] for name in source.names)
    for call in calls:
        if (call["kind"], call["name"]) == (Call.Kind.SEARCH, POLICY_SEARCH) and isinstance(call["result"], list):
            yield from (provenance.clause(row["clause_id"]) for row in call["result"])
        if call["name"] == "read_file":
            asked = text_of(call["request"])
            files = [file for file in holdings.files.values() if file.filename in asked and file.created_at <= ended]
            yield from (name for file in files for name in file.sources)
    yield from map(provenance.clause, Citation.objects.filter(answer=run.pk).values_list("clause", flat=True))
    if run.parent_id:
        yield provenance.run(run.parent_id)


def _link_delivered_reminders(holdings: Holdings) -> None:
    posted = defaultdict(list)
    for name, message in holdings.messages.items():
        if message.is_reminder and name not in holdings.reminders:
            posted[message.content.removeprefix("Reminder: ").removeprefix("提醒：")].append(message)
    for name, reminder in sorted(holdings.reminders.items(), key=lambda pair: pair[1].due_at):
        if reminder.delivered_at and name not in holdings.messages and posted[reminder.text]:
            reminder.event_id = posted[reminder.text].pop(0).event_id
            reminder.save(update_fields=["event_id"])
            holdings.reminders[provenance.message(reminder.event_id)] = holdings.reminders.pop(name)


class _UnsignedNotes:
    """The facts, versions of blocks and notes that name no run. Each gets the run that wrote it with a tool."""

    def __init__(self, holdings: Holdings) -> None:
        self.holdings = holdings
        self.mentions: dict[str, list[Mention]] = defaultdict(list)
        for name, fact in holdings.memory.facts.items():
            self.mentions[fact.text] += [each for each in holdings.memory.mentions[name] if not each.event_id]

    def sign(self, run: Run, calls: list[Record]) -> None:
        for call in calls:
            request: Any = call["request"] if isinstance(call["request"], dict) else {}
            text = str(request.get("text", "")).strip()
            if call["name"] == "remember":
                self._sign_first(self.mentions[text], run)
            elif call["name"] in ("append_core_note", "replace_core_note"):
                blocks = [each for each in self.holdings.blocks.values() if each.author == run.crew]
                self._sign_first(
                    [each for each in blocks if text in each.text and each.created_at >= run.created_at], run
                )
            elif call["name"] == "note_for_conversation" and run.conversation_id:
                self._sign_state(self.holdings.conversations[run.conversation_id], request, run)

    def _sign_first(self, rows: list[Mention] | list[Block], run: Run) -> None:
        row = next((row for row in rows if row.run_id is None), None)
        if row:
            row.run_id = run.pk
            row.save(update_fields=["run_id"])

    def _sign_state(self, conversation: Conversation, request: dict[str, Any], run: Run) -> None:
        name = str(request.get("name"))
        if name in conversation.state and conversation.state[name] == request.get("value"):
            conversation.state_authors[name] = str(run.pk)
            conversation.save(update_fields=["state_authors"])
