"""CrewAI's memory interface, answered from the memory of the run's user and through the run's journal."""

from collections.abc import Callable
from typing import Any, NoReturn

from crewai.memory.types import MemoryMatch, MemoryRecord
from crewai.memory.unified_memory import Memory
from django.conf import settings
from pydantic import Field

from pipelines.engine.services import memory
from pipelines.execution import current
from pipelines.models import Call


class NoStorage:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"A run's memory can recall and remember. Use Crewkeep's commands to {name}.")


class RunMemory(Memory):
    storage: Any = Field(default_factory=NoStorage, exclude=True)

    def context(self, task: str) -> str:
        """What goes into the prompt of a task."""
        return self._recorded(Call.Kind.RECALL, "context", memory.context_for, {"task": task})

    def recall(  # type: ignore[override]
        self, query: str, scope: str | None = None, categories: list[str] | None = None, limit: int = 10, **_: Any
    ) -> list[MemoryMatch]:
        request = {"query": query, "scope": scope, "categories": categories, "limit": limit}
        return [MemoryMatch(**match) for match in self._recorded(Call.Kind.RECALL, "memory", memory.matches, request)]

    def remember(  # type: ignore[override]
        self, content: str, scope: str | None = None, categories: list[str] | None = None, **details: Any
    ) -> MemoryRecord | None:
        if self.read_only or not settings.CREWKEEP_AGENT_WRITES:
            return None
        request = {"text": content, "scope": scope, "categories": categories, "importance": details.get("importance")}
        stored = self._recorded(Call.Kind.VALUE, "remember", memory.record, request)
        return stored and MemoryRecord(**stored)

    def remember_many(self, contents: list[str], *args: Any, **details: Any) -> list[MemoryRecord]:
        return [record for content in contents if (record := self.remember(content, *args, **details))]

    def extract_memories(self, content: str) -> list[str]:
        """Nothing, because CrewAI asks after each task and before the answer. A later job learns from the run."""
        return []

    def _recorded(self, kind: str, name: str, service: Callable[..., Any], request: dict[str, Any]) -> Any:
        execution = current()
        return execution.record(kind, name, request, lambda: execution.journal.scope.on_worker(service, **request))
