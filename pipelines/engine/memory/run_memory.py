"""CrewAI's memory interface, answered from the memory of the run's user and through the run's journal."""

from contextlib import suppress
from datetime import datetime
from typing import Any, NoReturn

from crewai.memory.types import MemoryMatch, MemoryRecord
from crewai.memory.unified_memory import Memory
from django.conf import settings
from pydantic import Field

from memory.errors import CrewkeepError, InvalidInput
from memory.models import Fact
from memory.recall import Filters, Recollection, recall
from pipelines.execution import Execution, current
from pipelines.learning.agent_writes import remember_for_agent
from pipelines.learning.context import gather
from pipelines.learning.proposals import read_proposal
from pipelines.learning.queue import users_words
from pipelines.models import Call


class NoStorage:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A run's memory can recall and remember. Use Crewkeep's commands to {name}.")


class RunMemory(Memory):
    user_id: int
    storage: Any = Field(default_factory=NoStorage, exclude=True)

    def context(self, task: str) -> str:
        """What goes into the prompt of a task."""
        execution = self._execution()
        run = execution.run

        def produce() -> str:
            query = users_words(run) or task
            return gather(
                user=run.user, query=query, task=task, conversation=run.conversation, run_id=run.pk, crew=run.crew
            ).text

        return execution.record(
            Call.Kind.RECALL, "context", {"task": task}, lambda: execution.journal.scope.at_home(produce)
        )

    def recall(  # type: ignore[override]
        self, query: str, scope: str | None = None, categories: list[str] | None = None, limit: int = 10, **_: Any
    ) -> list[MemoryMatch]:
        run = self._execution().run

        def produce() -> list[MemoryMatch]:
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
            }
            best = sorted(hits.values(), key=lambda hit: -hit.score)[:limit]
            return [MemoryMatch(record=_as_record(hit, hit.created_at), score=hit.score) for hit in best]

        request = {"query": query, "scope": scope, "categories": categories, "limit": limit}
        return [MemoryMatch(**match) for match in current().record(Call.Kind.RECALL, "memory", request, produce)]

    def remember(  # type: ignore[override]
        self, content: str, scope: str | None = None, categories: list[str] | None = None, **details: Any
    ) -> MemoryRecord | None:
        if self.read_only or not settings.CREWKEEP_AGENT_WRITES:
            return None
        lease = self._execution().lease
        request = {"text": content, "scope": scope, "categories": categories, "importance": details.get("importance")}

        def produce() -> MemoryRecord | None:
            with suppress(InvalidInput), lease.guard():
                fact = remember_for_agent(run=lease.job, proposal=read_proposal(request))
                return _as_record(fact, fact.valid_from)
            return None

        stored = current().record(Call.Kind.VALUE, "remember", request, produce)
        return stored and MemoryRecord(**stored)

    def remember_many(self, contents: list[str], *args: Any, **details: Any) -> list[MemoryRecord]:
        return [record for content in contents if (record := self.remember(content, *args, **details))]

    def extract_memories(self, content: str) -> list[str]:
        """Nothing, because CrewAI asks after each task and before the answer. A later job learns from the run."""
        return []

    def _execution(self) -> Execution:
        execution = current()
        if execution.user.pk != self.user_id:
            raise CrewkeepError("This memory belongs to another user's run. Build the crew anew for each run.")
        return execution


def _as_record(source: Fact | Recollection, at: datetime) -> MemoryRecord:
    return MemoryRecord(
        id=str(source.id),
        content=source.text,
        scope=source.scope or "/",
        categories=list(source.categories),
        importance=source.importance,
        created_at=at,
        last_accessed=at,
    )
