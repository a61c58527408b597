"""Asks an OpenAI-compatible server, such as OpenAI, Ollama or vLLM, for embeddings."""

import re
from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from django.conf import settings

from memory.errors import Unreachable
from memory.openai_sdk import finish_importing_httpx2
from memory.search.embedders.base import Embedder, EmbedderError
from memory.search.vectors import Vectors

if TYPE_CHECKING:
    from openai import OpenAI

BATCH_SIZE = 32
MAX_CHARACTERS = 4000
# Servers refuse too many texts, or too long a one, with any of these, and no two say which it was alike.
REFUSALS = (400, 413, 422)
# llama.cpp and Ollama report a text that is too long as their own failure.
TOO_LONG = re.compile("too large to process|context (?:length|size|window)", re.IGNORECASE)
# No server has a limit this low, so it refuses such a text for another reason.
SHORTEST_CUT = 100
TIMEOUT_SECONDS = 30
ADVICE = "Check CREWKEEP_EMBEDDER, CREWKEEP_EMBEDDER_BASE_URL and CREWKEEP_EMBEDDER_API_KEY."


class ServerUnreachable(EmbedderError, Unreachable):
    pass


class TextRefused(EmbedderError):
    """The server may take less."""


class EndpointEmbedder(Embedder):
    kind = "openai"
    batch_size = BATCH_SIZE

    @property
    def is_multilingual(self) -> bool:
        return not settings.CREWKEEP_EMBEDDER_ENGLISH_ONLY

    def _embed(self, texts: Sequence[str]) -> Vectors:
        inputs = [text[:MAX_CHARACTERS] or " " for text in texts]
        parts, start = [], 0
        while start < len(inputs):
            parts.append(self._within_limits(inputs[start : start + self.batch_size])[0])
            start += len(parts[-1])
        return np.concatenate(parts)

    def _within_limits(self, batch: list[str]) -> tuple[Vectors, bool]:
        """The vectors, and whether a text had to be cut short, as a local model cuts it. Limits are found by trial."""
        try:
            return self._request(batch), False
        except TextRefused:
            if len(batch) == 1 and len(batch[0]) <= SHORTEST_CUT:
                raise
        if len(batch) == 1:
            return self._within_limits([batch[0][: len(batch[0]) * 2 // 3]])[0], True
        half = (len(batch) + 1) // 2
        (first, first_was_cut), (rest, rest_was_cut) = map(self._within_limits, (batch[:half], batch[half:]))
        if not (first_was_cut or rest_was_cut):
            self.batch_size = min(self.batch_size, half)
        return np.concatenate([first, rest]), first_was_cut or rest_was_cut

    def _request(self, batch: list[str]) -> Vectors:
        import openai

        client = _client(*_credentials())
        try:
            reply = client.embeddings.create(model=self.model, input=batch, encoding_format="float")
            rows = [item.embedding for item in sorted(reply.data, key=lambda item: item.index or 0)]
            vectors = np.asarray_chkfinite(rows, dtype=np.float32)
        except openai.APIStatusError as error:
            # The body is left out, because some servers repeat the key in it.
            kind: type[EmbedderError] = EmbedderError
            if error.status_code in REFUSALS or TOO_LONG.search(error.message):
                kind = TextRefused
            elif error.status_code == 429 or error.status_code >= 500:
                kind = ServerUnreachable
            raise kind(f"The embedding server answered with HTTP {error.status_code}. {ADVICE}") from error
        except openai.APIConnectionError as error:
            raise ServerUnreachable(f"The embedding server could not be reached. {ADVICE}") from error
        except (AttributeError, TypeError, ValueError) as error:
            raise EmbedderError(f"The embedding server's answer holds no embeddings. {ADVICE}") from error
        if len(vectors) != len(batch):
            raise EmbedderError(f"The embedding server gave {len(vectors)} vectors for {len(batch)} texts. {ADVICE}")
        return vectors


def _credentials() -> tuple[str, str]:
    """The chat model's server and key serve by default, but its key is never sent to another server."""
    if settings.CREWKEEP_EMBEDDER_BASE_URL:
        return settings.CREWKEEP_EMBEDDER_BASE_URL, settings.CREWKEEP_EMBEDDER_API_KEY
    key = settings.CREWKEEP_EMBEDDER_API_KEY or settings.CREWKEEP_LLM_API_KEY
    if not (key or settings.CREWKEEP_LLM_BASE_URL):
        raise EmbedderError(f"The embedder has neither a server nor an OpenAI key. {ADVICE}")
    return settings.CREWKEEP_LLM_BASE_URL, key


@lru_cache(maxsize=1)
def _client(base_url: str, key: str) -> "OpenAI":
    from openai import OpenAI

    finish_importing_httpx2()
    return OpenAI(base_url=base_url or None, api_key=key or "unused", timeout=TIMEOUT_SECONDS)
