"""The configured endpoint, and the one client that reaches it: the openai SDK, with its own retries off."""

import os
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextvars import copy_context
from dataclasses import dataclass, field
from functools import lru_cache
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

import httpx
from django.conf import settings

from pipelines.llm.keys import protect
from pipelines.llm.retries import ModelUnavailable
from pipelines.llm.streaming import send_gathering

if TYPE_CHECKING:
    from openai import OpenAI

T = TypeVar("T")

WATCH_SECONDS = 1
GLANCE_SECONDS = 0.02
OPENAI_URL = "https://api.openai.com/v1"
NOT_CONFIGURED = (
    "No chat model is set. Set CREWKEEP_LLM_MODEL, with CREWKEEP_LLM_BASE_URL for a server other than OpenAI's."
)


@dataclass(frozen=True)
class Endpoint:
    model: str
    url: str
    key: str = field(repr=False)


def endpoint() -> Endpoint:
    model, url, key = settings.CREWKEEP_LLM_MODEL, settings.CREWKEEP_LLM_BASE_URL, settings.CREWKEEP_LLM_API_KEY
    if not model:
        raise ModelUnavailable(NOT_CONFIGURED)
    if url:
        # OpenAI's key is never sent to another server. Clients insist on some key, and local servers take any.
        return Endpoint(model, url.rstrip("/"), sendable(key) or "none")
    if not (key := key or os.environ.get("OPENAI_API_KEY", "").strip()):
        raise ModelUnavailable(
            f"The model {model} has no server. Set CREWKEEP_LLM_BASE_URL, or CREWKEEP_LLM_API_KEY to use OpenAI."
        )
    protect(key)
    return Endpoint(model.removeprefix("openai/"), OPENAI_URL, sendable(key))


def sendable(key: str) -> str:
    if not (key.isascii() and key.isprintable()):
        raise ModelUnavailable("The API key has a character that HTTP cannot carry. Copy CREWKEEP_LLM_API_KEY again.")
    return key


def client_for(target: Endpoint) -> "OpenAI":
    return _client(target.url, target.key, settings.CREWKEEP_LLM_TIMEOUT_SECONDS)


@lru_cache(maxsize=4)
def _client(url: str, key: str, seconds: float) -> "OpenAI":
    """Kept, because a new client loads the certificate store, which costs more than a whole task."""
    import openai  # Slow to load, and most commands ask no model.

    def limit(response: httpx.Response) -> None:
        response.stream = LimitedStream(response.stream, until=monotonic() + seconds)

    class Http(openai.DefaultHttpxClient):
        def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
            return send_gathering(super().send, request, **options)

    http = Http(event_hooks={"response": [limit]})
    return openai.OpenAI(base_url=url, api_key=key, timeout=seconds, max_retries=0, http_client=http)


class LimitedStream(httpx.SyncByteStream):
    """Hangs up on a reply that never ends, so that a call which `within` gave up on does not keep its thread."""

    def __init__(self, stream: Any, *, until: float) -> None:
        self.stream = stream
        self.until = until

    def __iter__(self) -> Iterator[bytes]:
        for chunk in self.stream:
            if monotonic() > self.until:
                raise httpx.ReadTimeout("timed out")
            yield chunk

    def close(self) -> None:
        self.stream.close()


def within(
    seconds: float,
    call: Callable[[], T],
    *,
    watch: Callable[[], None] = lambda: None,
    glance: Callable[[], None] | None = None,
) -> T:
    """Bound a whole call. An SDK's time-out bounds only each read, and a server that trickles bytes never meets it.

    `watch` is called now and then, and abandons the call by raising. `glance` is called often, to show what has come.
    """
    outcome: Future[T] = Future()

    def work() -> None:
        try:
            outcome.set_result(call())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=copy_context().run, args=[work], name="model call", daemon=True).start()
    until, watch_at = monotonic() + seconds, monotonic() + WATCH_SECONDS
    while not wait([outcome], timeout=min(until - monotonic(), GLANCE_SECONDS if glance else WATCH_SECONDS)).done:
        if monotonic() >= until:
            raise TimeoutError(f"timed out after {seconds:g} s; CREWKEEP_LLM_TIMEOUT_SECONDS sets the limit")
        if monotonic() >= watch_at:
            watch_at = monotonic() + WATCH_SECONDS
            watch()
        if glance:
            glance()
    return outcome.result()
