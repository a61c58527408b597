"""The memory of the run's user, as crews and their tools use it. Nothing here takes a user or a team."""

from contextlib import suppress
from datetime import datetime
from typing import Any

from django.conf import settings

from memory.blocks import append_block, replace_block
from memory.chats.state import update_state
from memory.errors import InvalidInput
from memory.models import Fact
from memory.recall import recall
from memory.recall.index import Filters
from memory.recall.recollections import Kind, Recollection
from memory.secrets import refuse_secret
from memory.text import one_line
from memory.times import parse_time
from pipelines.execution import current
from pipelines.learning.context import describe, gather
from pipelines.learning.episodes import is_episode, is_for
from pipelines.learning.extraction import conversation_of, users_words
from pipelines.learning.prompts import read_proposal
from pipelines.learning.remembering import remember_for_agent

HITS = 8
HIT_TOKENS = 300


def context_for(task: str) -> str:
    run = current().run
    query = users_words(run) or task
    return gather(
        user=run.user, query=query, task=task, conversation=run.conversation, run_id=run.pk, crew=run.crew
    ).text


def matches(query: str, scope: str | None, categories: list[str] | None, limit: int) -> list[dict[str, Any]]:
    """In the shape of CrewAI's MemoryMatch."""
    run = current().run
    hits = {
        hit.id: hit
        for category in categories or [""]
        for hit in recall(
            user=run.user,
            query=query,
            limit=limit,
            filters=Filters(scope=scope or "", category=category),
            team=run.crew,
            run_id=run.pk,
        )
        if is_for(run.crew, hit.scope)
    }
    best = sorted(hits.values(), key=lambda hit: -hit.score)[:limit]
    return [{"record": as_record(hit, hit.created_at), "score": hit.score} for hit in best]


def record(**proposal: Any) -> dict[str, Any] | None:
    lease = current().lease
    with suppress(InvalidInput), lease.guard():
        fact = remember_for_agent(run=lease.job, proposal=read_proposal(proposal))
        return as_record(fact, fact.valid_from)
    return None


def as_record(source: Fact | Recollection, at: datetime) -> dict[str, Any]:
    """In the shape of CrewAI's MemoryRecord."""
    return {
        "id": str(source.id),
        "content": source.text,
        "scope": source.scope or "/",
        "categories": list(source.categories),
        "importance": source.importance,
        "created_at": at,
        "last_accessed": at,
    }


def recall_facts(query: str, as_of: str | None) -> str:
    return search(query, kinds=[Kind.FACT], team=current().run.crew, as_of=parse_time(as_of) if as_of else None)


def search_conversations(query: str, since: str | None, before: str | None) -> str:
    start, end = (parse_time(day) if day else None for day in (since, before))
    filters = Filters(since=start, until=end or current().run.created_at)
    return search(query, kinds=[Kind.MESSAGE, Kind.SUMMARY], filters=filters)


def search(query: str, **options: Any) -> str:
    run = current().run
    found = recall(user=run.user, query=query, limit=HITS, run_id=run.pk, **options)
    hits = [hit for hit in found if is_for(run.crew, hit.scope)]
    lines = [f"- {one_line(describe(hit), HIT_TOKENS)}" for hit in hits]
    # The agent is a model already, so it rewrites the query itself, and no hidden call delays the answer.
    if all(hit.confidence < settings.CREWKEEP_DEEP_RECALL_BELOW for hit in hits):
        lines.append("Nothing matches well. Try once more in other words, or say that you do not know.")
    return "\n".join(lines)


def remember(**proposal: Any) -> str:
    lease = current().lease
    with lease.guard():
        fact = remember_for_agent(run=lease.job, proposal=read_proposal(proposal))
    if is_episode(fact.scope):
        return "Kept as your own note, not as a fact, because the user did not say it."
    return f"Remembered: {fact.text}"


def write_block(label: str, text: str, *, append: bool) -> str:
    run, write = current().run, append_block if append else replace_block
    with current().lease.guard():
        block = write(user=run.user, label=label, text=text, author=run.crew)
    return f"The note {block.label} now reads:\n{block.text}"


def note_for_conversation(name: str, value: str) -> str:
    refuse_secret(f"{name}: {value}")
    with current().lease.guard():
        update_state(conversation=conversation_of(current().run), changes={name: value or None})
    return "Noted."
