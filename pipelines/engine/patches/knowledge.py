"""A crew's `knowledge_sources`: a store in the run's own memory, and a failure that fails the run.

CrewAI keeps them in one folder for every crew, and goes on without them when they cannot be loaded or searched.
"""

import os
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar

import numpy as np
from crewai import Agent
from crewai.knowledge.knowledge import Knowledge
from crewai.knowledge.storage.base_knowledge_storage import BaseKnowledgeStorage
from crewai.knowledge.storage.factory import set_knowledge_storage_factory
from crewai.rag.embeddings.factory import build_embedder
from pydantic import Field

from memory.errors import CrewkeepError, InvalidInput
from memory.search.embedder_setting import chosen_embedder
from memory.search.vectors import Vectors, unit
from pipelines.engine.patching import Original, around, is_managed
from pipelines.engine.program import KickoffRefused
from pipelines.engine.services import knowledge as worker
from pipelines.execution import active, current
from pipelines.journal.scopes import digest
from pipelines.llm.keys import protect, redact
from pipelines.models import Call

T = TypeVar("T")

# These need no key.
LOCAL_PROVIDERS = {
    "amazon-bedrock",
    "custom",
    "instructor",
    "ollama",
    "onnx",
    "openclip",
    "sentence-transformer",
    "text2vec",
}
ADDRESSES = ("api_base", "api_url", "base_url", "url")
BATCH = 64


class RunKnowledge(BaseKnowledgeStorage):
    # The crew's own embedder, or None for the configured one.
    embedder: Any = None
    vectors: dict[str, Any] = Field(default_factory=dict)

    def save(self, documents: list[str]) -> None:
        new = [text for text in dict.fromkeys(documents) if text.strip() and text not in self.vectors]
        # An inspection only checks that the sources can be read.
        for start in range(0, len(new) if active.get() else 0, BATCH):
            batch = new[start : start + BATCH]
            self.vectors |= zip(batch, self._embed(batch), strict=True)

    def search(
        self, query: list[str], limit: int = 5, metadata_filter: Any = None, score_threshold: float = 0.6
    ) -> list[Any]:
        if not self.vectors:
            return []
        asked = self._embed_query(" ".join(query))
        # On CrewAI's scale, from 0 for opposites to 1. A long text scores as its best passage.
        scores = {text: (1 + float(np.max(passages @ asked))) / 2 for text, passages in self.vectors.items()}
        best = sorted(scores, key=lambda text: -scores[text])[:limit]
        found = [text for text in best if scores[text] >= score_threshold]
        return [{"id": digest(text), "content": text, "metadata": {}, "score": scores[text]} for text in found]

    def reset(self) -> None:
        self.vectors.clear()

    async def asave(self, documents: list[str]) -> None:
        self.save(documents)

    async def asearch(self, *args: Any, **kwargs: Any) -> list[Any]:
        return self.search(*args, **kwargs)

    async def areset(self) -> None:
        self.reset()

    def _embed(self, texts: list[str]) -> list[Vectors]:
        scope = current().journal.scope
        if self.embedder is None:
            return scope.ask_worker(worker.embed_texts, texts)
        name = digest(self.embedder) if isinstance(self.embedder, dict) else type(self.embedder).__qualname__
        known = scope.on_worker(worker.known_vectors, name, texts)
        if new := [text for text in texts if text not in known]:
            fresh = dict(zip(new, unit(build_embedder(self.embedder)(new)), strict=True))
            scope.on_worker(worker.keep_vectors, name, fresh)
            known |= fresh
        return [known[text][np.newaxis] for text in texts]

    def _embed_query(self, query: str) -> Vectors:
        if self.embedder is None:
            return current().journal.scope.ask_worker(worker.embed_query, query)
        return self._embed([query])[0][0]


def storage_for(embedder: Any, collection: str | None) -> RunKnowledge | None:
    if not is_managed.get():
        return None
    if embedder is None and chosen_embedder() is None and os.environ.get("OPENAI_API_KEY"):
        embedder = {"provider": "openai", "config": {"model_name": "text-embedding-3-small"}}
    return RunKnowledge(embedder=embedder if embedder and can_be_used(embedder) else None)


def can_be_used(embedder: Any) -> bool:
    """Whether it has a key or an address of its own, or needs none."""
    if not isinstance(embedder, dict) or embedder.get("provider") in LOCAL_PROVIDERS:
        return True
    config = embedder.get("config") or {}
    protect(config.get("api_key"))
    vendor = str(embedder.get("provider")).split("-")[0].upper().removesuffix("AI") or "?"
    vendors = (vendor, "GEMINI") if vendor == "GOOGLE" else (vendor,)
    in_environment = any(
        name.endswith("KEY") and value and any(each in name for each in vendors) for name, value in os.environ.items()
    )
    return in_environment or any(config.get(name) for name in ("api_key", "project_id", *ADDRESSES))


set_knowledge_storage_factory(storage_for)


def or_fail(doing: str, work: Callable[[], T]) -> T:
    try:
        return work()
    except Exception as error:
        cause = str(error) if isinstance(error, CrewkeepError) else f"{type(error).__name__}: {error}"
        failure = InvalidInput(f"The crew's knowledge could not be {doing}: {redact(cause)}")
        if active.get() is None:
            raise KickoffRefused(failure) from None
        raise current().journal.scope.stop(failure) from None


@around(Knowledge, "add_sources")
def load_sources(original: Original, knowledge: Knowledge) -> None:
    or_fail("loaded", partial(original, knowledge))


@around(Knowledge, "query")
def query_knowledge(original: Original, knowledge: Knowledge, query: list[str], *args: Any, **kwargs: Any) -> Any:
    search = partial(or_fail, "searched", partial(original, knowledge, query, *args, **kwargs))
    return current().record(Call.Kind.SEARCH, "knowledge", {"query": query}, search)


@around(Agent, "_get_knowledge_search_query")
def always_search(original: Original, agent: Agent, task_prompt: str, *args: Any, **kwargs: Any) -> str:
    """The model rewrites the task as a query. If it gives none, CrewAI would not search at all."""
    query = original(agent, task_prompt, *args, **kwargs)
    return query if query and query.strip() else task_prompt
