"""Asks an OpenAI-compatible server, such as OpenAI, Ollama or vLLM, for embeddings."""

from collections.abc import Sequence
from functools import lru_cache
from typing import TYPE_CHECKING

import numpy as np
from django.conf import settings

from memory.batches import batches
from memory.errors import Unreachable
from memory.search.embedders.base import Embedder, EmbedderError
from memory.search.vectors import Vectors

if TYPE_CHECKING:
    from openai import OpenAI

BATCH_SIZE = 32
MAX_CHARACTERS = 4000  # A server refuses a text past its token limit, where a local model cuts it short.
TIMEOUT_SECONDS = 30
ADVICE = "Check CREWKEEP_EMBEDDER, CREWKEEP_EMBEDDER_BASE_URL and CREWKEEP_EMBEDDER_API_KEY."


class ServerUnreachable(EmbedderError, Unreachable):
    pass


class EndpointEmbedder(Embedder):
    kind = "openai"

    @property
    def is_multilingual(self) -> bool:
        return not settings.CREWKEEP_EMBEDDER_ENGLISH_ONLY

    def _embed(self, texts: Sequence[str]) -> Vectors:
        inputs = (text[:MAX_CHARACTERS] or " " for text in texts)
        return np.concatenate([self._request(batch) for batch in batches(inputs, BATCH_SIZE)])

    def _request(self, batch: list[str]) -> Vectors:
        import openai

        client = _client(*_credentials())
        try:
            reply = client.embeddings.create(model=self.model, input=batch, encoding_format="float")
            rows = [item.embedding for item in sorted(reply.data, key=lambda item: item.index or 0)]
            vectors = np.asarray_chkfinite(rows, dtype=np.float32)
        except openai.APIStatusError as error:
            # The body is left out, because some servers repeat the key in it.
            kind = ServerUnreachable if error.status_code == 429 or error.status_code >= 500 else EmbedderError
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

    return OpenAI(base_url=base_url or None, api_key=key or "unused", timeout=TIMEOUT_SECONDS)
