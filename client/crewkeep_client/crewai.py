"""A user's Crewkeep memory and policy search, for a crew that runs anywhere."""

import hashlib
import logging
from datetime import datetime
from itertools import islice, product
from typing import Any, NoReturn

from crewai.memory.types import MemoryMatch, MemoryRecord
from crewai.memory.unified_memory import Memory
from crewai.tools import BaseTool
from pydantic import BaseModel, Field

from crewkeep_client.client import Crewkeep
from crewkeep_client.errors import CrewkeepError, Refused
from crewkeep_client.models import Fact, Hit, Recollection

logger = logging.getLogger(__name__)

# The server shows a model what is in or below this scope as an agent's note, which the user has not confirmed.
NOTES_SCOPE = "/agent-notes"
NOTE_IMPORTANCE = 0.3
MAX_QUERY_LENGTH = 20_000
# A task and its result, each cut to this, fit in one fact.
HALF_A_NOTE = 980


class NoStorage:
    def __getattr__(self, name: str) -> NoReturn:
        raise AttributeError(f"Crewkeep's memory has no {name}. Its `client` has the rest of the API.")


class CrewkeepMemory(Memory):
    """Recalls all that Crewkeep knows of the user. What the crew saves is an episode, and replaces no fact."""

    client: Crewkeep = Field(default_factory=Crewkeep, exclude=True)
    storage: Any = Field(default_factory=NoStorage, exclude=True)

    def __deepcopy__(self, memo: dict[int, Any] | None = None) -> "CrewkeepMemory":
        # All that it knows is on the server, and CrewAI's own copy fails before Python 3.13.
        return self.model_copy()

    def recall(  # type: ignore[override]
        self, query: str, scope: str | None = None, categories: list[str] | None = None, limit: int = 10, **_: Any
    ) -> list[MemoryMatch]:
        try:
            hits = {
                hit.id: hit
                for place, category in product(places_of(joined(self.root_scope, scope)), categories or [""])
                for hit in self.client.recall(query[:MAX_QUERY_LENGTH], limit=limit, scope=place, category=category)
            }
        except CrewkeepError as error:
            # CrewAI goes on without a word.
            logger.warning("The crew goes without its Crewkeep memory: %s", error)
            raise
        best = sorted(hits.values(), key=lambda hit: -hit.score)[:limit]
        return [MemoryMatch(record=record_of(hit), score=hit.score) for hit in best]

    def remember(  # type: ignore[override]
        self,
        content: str,
        scope: str | None = None,
        categories: list[str] | None = None,
        metadata: dict[str, Any] | None = None,
        importance: float | None = None,
        *,
        root_scope: str | None = None,
        **_: Any,
    ) -> MemoryRecord | None:
        if self.read_only:
            return None
        scope = among_notes(joined(root_scope or self.root_scope, scope))
        try:
            note = self.client.remember(
                content,
                # With a key of its own and every detail given, no model is asked what it might contradict.
                key=f"note-{hashlib.sha256(ascii(content).encode()).hexdigest()[:16]}",
                scope=scope,
                type="episode",
                categories=categories or [],
                importance=NOTE_IMPORTANCE if importance is None else importance,
            )
        except CrewkeepError as error:
            logger.warning("Crewkeep did not keep a note of the crew's: %s", error)
            raise
        return record_of(note)

    def remember_many(self, contents: list[str], *args: Any, **details: Any) -> list[MemoryRecord]:
        """One that is refused, as a password is, does not cost the others."""
        records, refusals = [], []
        for content in contents:
            try:
                records.append(self.remember(content, *args, **details))
            except Refused as refusal:
                refusals.append(refusal)
        if refusals:
            raise refusals[0]
        return [record for record in records if record]

    def extract_memories(self, content: str) -> list[str]:
        """With an `llm`, CrewAI's own extraction. Without one, the task and its result, and no call to a vendor."""
        if "llm" in self.model_fields_set:
            return super().extract_memories(content)
        task, label, result = content.partition("\nResult: ")
        return [f"{shortened(task)}{label}{shortened(result)}"] if content.strip() else []

    def list_records(self, scope: str | None = None, limit: int = 200, offset: int = 0) -> list[MemoryRecord]:
        places = places_of(joined(self.root_scope, scope))
        facts = (fact for fact in self.client.memories() if any(is_in(fact.scope, place) for place in places))
        return [record_of(fact) for fact in islice(facts, offset, offset + limit)]

    def forget(
        self,
        scope: str | None = None,
        categories: list[str] | None = None,
        older_than: datetime | None = None,
        metadata_filter: dict[str, Any] | None = None,
        record_ids: list[str] | None = None,
    ) -> int:
        if categories or older_than or metadata_filter or (scope and record_ids):
            raise CrewkeepError("Crewkeep's memory forgets by `record_ids` or by `scope`.")
        if self.read_only:
            return 0
        if record_ids is None:
            return self.client.forget_scope(among_notes(joined(self.root_scope, scope))).facts
        return len([self.client.forget(id) for id in record_ids])

    def reset(self, scope: str | None = None) -> None:
        self.forget(scope)

    def reset_all(self) -> None:
        """`crew.reset_memories` takes the agents' notes within the root scope, and never what the user has said."""
        self.forget()


def joined(*scopes: str | None) -> str:
    return "/" + "/".join(filter(None, ((scope or "").strip("/") for scope in scopes)))


def among_notes(path: str) -> str:
    """Where the server keeps what a crew saves in this scope."""
    return path if is_in(path, NOTES_SCOPE) else f"{NOTES_SCOPE}{path}".rstrip("/")


def places_of(path: str) -> set[str]:
    """A scope holds the user's facts in it, and the notes that a crew has saved in it."""
    return {""} if path == "/" else {path, among_notes(path)}


def is_in(scope: str, outer: str) -> bool:
    return f"{scope}/".startswith(f"{outer}/")


def shortened(text: str) -> str:
    return text if len(text) <= HALF_A_NOTE else f"{text[:HALF_A_NOTE]}…"


def record_of(source: Fact | Recollection) -> MemoryRecord:
    """An agent is shown the metadata, and so can tell its own notes from what the user said."""
    if isinstance(source, Recollection) and source.kind != "fact":
        origin = f"{source.kind} by {source.speaker}" if source.speaker else source.kind
    else:
        origin = "an agent's note, not confirmed by the user" if is_in(source.scope, NOTES_SCOPE) else source.type
    return MemoryRecord(
        id=str(source.id),
        content=source.text,
        scope=source.scope or "/",
        categories=source.categories,
        importance=source.importance,
        metadata={"origin": origin, "date": source.created_at.date().isoformat()},
        created_at=source.created_at,
        last_accessed=source.created_at,
    )


class SearchArguments(BaseModel):
    query: str = Field(description="What to find, in the words that the documents would use, or a clause's number.")
    as_of: str | None = Field(default=None, description="An ISO date, to search the versions in force then.")


class PolicySearchTool(BaseTool):
    name: str = "search_policies"
    description: str = (
        "Searches the organisation's policy documents, and returns the best clauses. "
        "Cite one by its document, version and clause."
    )
    args_schema: type[BaseModel] = SearchArguments
    client: Crewkeep = Field(default_factory=Crewkeep, exclude=True)
    limit: int = 5

    def _run(self, query: str, as_of: str | None = None) -> str:
        hits = self.client.search(query, limit=self.limit, as_of=as_of or None)
        return "\n\n".join(map(quoted, hits)) or "No clause matches. Try other words, or say that none was found."


def quoted(hit: Hit) -> str:
    return f"[{hit.document}, version {hit.version}, {hit.clause}]\n{hit.excerpt}"
