"""The configured model server: the one client that reaches it, and what it can take.

The client is the openai SDK, with its own retries off. A server is asked for its context size and its abilities, and
later requests leave out whatever it has refused.
"""

import json
import os
import re
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, wait
from contextvars import copy_context
from dataclasses import dataclass, field, replace
from functools import lru_cache
from time import monotonic
from typing import TYPE_CHECKING, Any, TypeVar

import httpx
from django.conf import settings

from memory.openai_sdk import finish_importing_httpx2
from memory.text import estimate_tokens
from pipelines.llm.keys import protect
from pipelines.llm.replies import Reply, send_gathering
from pipelines.llm.retries import Fault, ModelUnavailable

if TYPE_CHECKING:
    from openai import OpenAI

T = TypeVar("T")

WATCH_SECONDS = 1
GLANCE_SECONDS = 0.02
OPENAI_URL = "https://api.openai.com/v1"
NOT_CONFIGURED = (
    "No chat model is set. Set CREWKEEP_LLM_MODEL, with CREWKEEP_LLM_BASE_URL for a server other than OpenAI's."
)


ASSUMED_CONTEXT = 32_768
OLLAMA_CONTEXT = 4096
SMALL_PARAMETERS = 3 * 10**9
ASKING_SECONDS = 5
# A server may be restarted with another size.
TRUSTED_SECONDS = 300
# The names in /v1/models of vLLM and SGLang, OpenRouter, Groq and Mistral.
CONTEXT_FIELDS = ("max_model_len", "context_length", "context_window", "max_context_length")
STATED_CONTEXT = re.compile(
    r"(?:maximum context length is|maximum model length of|n_ctx\W+|context (?:size|length of only) \(?"
    r"|input length should be \[1,|tokens allowed \(|tokens >)\s*(\d{3,})"
)
MESSAGE_TOKENS = 5

NO_TOOLS = re.compile(
    r"(?:does not|doesn't) support (?:tools|function calling)|(?:tools|(?:tool|function) call\w+) (?:are|is) not"
    r" support"
    r"|--enable-auto-tool-choice|requires --jinja|no endpoints found that support tool",
    re.IGNORECASE,
)
UNSUPPORTED = re.compile(r"unsupported|not support|unavailable|not allowed|invalid|unknown", re.IGNORECASE)
# A request means the same without these.
DISPENSABLE = ("temperature", "top_p", "stop")


@dataclass(frozen=True)
class Endpoint:
    model: str
    url: str
    key: str = field(repr=False)


@dataclass(frozen=True)
class Capacity:
    """What a model's server can take. Some servers tell, and the others show it by what they refuse."""

    context: int = ASSUMED_CONTEXT
    # Whether the size is known, and not merely assumed.
    is_stated: bool = False
    # Ollama drops the start of a prompt that is too long, and reports nothing.
    truncates: bool = False
    takes_tools: bool = True
    # Thoughts count towards a limit on the reply, so only a model that is known to have none can be given a low one.
    may_think: bool = True
    is_small: bool = False


@dataclass
class ModelServer:
    """One model on one server, and what this process has learnt of it."""

    refused: set[str] = field(default_factory=set)
    # Its thoughts come without an opening tag, so until they are closed they look like the reply.
    thinks_unmarked: bool = False
    _told: Capacity | None = None
    _told_at: float = 0
    _context: int = 0

    def capacity(self, target: Endpoint) -> Capacity:
        if self._told is None or monotonic() - self._told_at > TRUSTED_SECONDS:
            self._told, self._told_at = _ask_for_capacity(target), monotonic()
        told = self._told
        # The setting cannot make a server hold more than it says.
        sizes = [settings.CREWKEEP_LLM_CONTEXT_TOKENS, self._context, told.context if told.is_stated else 0]
        return replace(
            told,
            context=min(filter(None, sizes), default=told.context),
            is_stated=any(sizes),
            takes_tools=told.takes_tools and "tools" not in self.refused,
        )

    def learn_thinking(self, reply: Reply) -> None:
        self.thinks_unmarked = "</think>" in reply.content and "<think>" not in reply.content

    def showable(self, reply: Reply) -> str:
        """The text so far of a reply that is growing."""
        return "" if self.thinks_unmarked and "</think>" not in reply.content else reply.so_far

    def learn_context(self, fault: Fault) -> None:
        if stated := STATED_CONTEXT.search(fault.message):
            self._context = int(stated[1])

    def learn(self, fault: Fault, request: dict[str, Any]) -> bool:
        """Note the part of a request that was refused. True if the request is worth sending again without it."""
        # llama.cpp has called its own refusal a server error.
        is_refusal = fault.status in (400, 422) or "Cannot use tools with stream" in fault.message
        part = _refused_part(fault.message, request) if is_refusal else None
        if part is None:
            return False
        self.refused.add(part)
        return self.adapt(request) != request

    def adapt(self, request: dict[str, Any]) -> dict[str, Any]:
        """The request in a form that this server takes."""
        request = {
            name: value for name, value in request.items() if name not in self.refused or name not in DISPENSABLE
        }
        if "max_tokens" in self.refused and "max_tokens" in request:
            request["max_completion_tokens"] = request.pop("max_tokens")
        if "thinking" in self.refused:
            request["extra_body"] = request.get("extra_body", {}) | {"enable_thinking": False}
        if unwanted := self.refused & {"stream", "stream_options"}:
            extra = request.get("extra_body", {})
            request["extra_body"] = {name: extra[name] for name in extra if name not in {*unwanted, "stream_options"}}
        if "json_schema" in self.refused and _has_schema(request):
            schema = json.dumps(request.pop("response_format")["json_schema"].get("schema"), ensure_ascii=False)
            instruction = {"role": "user", "content": f"Give your final answer as JSON that fits this schema: {schema}"}
            request["messages"] = [*request["messages"], instruction]
        return request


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


def endpoint() -> Endpoint:
    model, url, key = settings.CREWKEEP_LLM_MODEL, settings.CREWKEEP_LLM_BASE_URL, settings.CREWKEEP_LLM_API_KEY
    if not model:
        raise ModelUnavailable(NOT_CONFIGURED)
    if url:
        # OpenAI's key is never sent to another server. Clients insist on some key, and local servers take any.
        return Endpoint(model, url.rstrip("/"), _sendable(key) or "none")
    key = key or os.environ.get("OPENAI_API_KEY", "").strip()
    if not key:
        raise ModelUnavailable(
            f"The model {model} has no server. Set CREWKEEP_LLM_BASE_URL, or CREWKEEP_LLM_API_KEY to use OpenAI."
        )
    protect(key)
    return Endpoint(model.removeprefix("openai/"), OPENAI_URL, _sendable(key))


def client_for(target: Endpoint) -> "OpenAI":
    return _client(target.url, target.key, settings.CREWKEEP_LLM_TIMEOUT_SECONDS)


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


@lru_cache(maxsize=64)
def server_of(url: str, model: str) -> ModelServer:
    return ModelServer()


def tokens_in(request: dict[str, Any]) -> int:
    """An estimate for the messages, and for the descriptions of tools, which the server adds to them."""
    parts = [request.get("tools")]
    for message in request["messages"]:
        parts += [message.get("content"), message.get("tool_calls")]
    texts = [
        part if isinstance(part, str) else json.dumps(part, ensure_ascii=False, default=str) for part in parts if part
    ]
    return sum(estimate_tokens(text) + MESSAGE_TOKENS for text in texts)


def _sendable(key: str) -> str:
    if not (key.isascii() and key.isprintable()):
        raise ModelUnavailable("The API key has a character that HTTP cannot carry. Copy CREWKEEP_LLM_API_KEY again.")
    return key


@lru_cache(maxsize=4)
def _client(url: str, key: str, seconds: float) -> "OpenAI":
    """Cached, because a new client loads the certificate store, which costs more than a whole task."""
    import openai  # Slow to load, and most commands ask no model.

    finish_importing_httpx2()

    def limit(response: httpx.Response) -> None:
        response.stream = LimitedStream(response.stream, until=monotonic() + seconds)

    class Http(openai.DefaultHttpxClient):
        def send(self, request: httpx.Request, **options: Any) -> httpx.Response:
            return send_gathering(super().send, request, **options)

    http = Http(event_hooks={"response": [limit]})
    return openai.OpenAI(base_url=url, api_key=key, timeout=seconds, max_retries=0, http_client=http)


def _refused_part(message: str, request: dict[str, Any]) -> str | None:
    if "enable_thinking" in message:
        return "thinking"
    if "max_completion_tokens" in message and "max_tokens" in request:
        return "max_tokens"
    if _has_schema(request) and re.search("response_format|json_schema", message):
        return "json_schema"
    extra = request.get("extra_body") or {}
    if "stream_options" in extra and re.search("stream_options|include_usage", message):
        return "stream_options"
    if extra.get("stream") and re.search(r"\bstream(?:ing)?\b", message, re.IGNORECASE):
        return "stream"
    if UNSUPPORTED.search(message):
        return next((name for name in DISPENSABLE if name in request and re.search(rf"\b{name}\b", message)), None)
    return None


def _has_schema(request: dict[str, Any]) -> bool:
    return "json_schema" in (request.get("response_format") or {})


def _ask_for_capacity(target: Endpoint) -> Capacity:
    if target.url == OPENAI_URL:
        return Capacity()
    root = target.url.removesuffix("/v1")
    models = _objects(_fetch(target, f"{target.url}/models"), "data")
    for entry in models:
        size = _size(*map(entry.get, CONTEXT_FIELDS))
        if size and entry.get("id") == target.model:
            return Capacity(size, is_stated=True)
    if "models" in _fetch(target, f"{root}/api/ps"):
        return _ask_ollama(target, root)
    # llama.cpp gives the size of one slot, which is what a request gets.
    size = _size(_part(_fetch(target, f"{root}/props"), "default_generation_settings").get("n_ctx"))
    parameters = _size(*(_part(entry, "meta").get("n_params") for entry in models))
    return Capacity(size or ASSUMED_CONTEXT, is_stated=bool(size), is_small=0 < parameters < SMALL_PARAMETERS)


def _ask_ollama(target: Endpoint, root: str) -> Capacity:
    def loaded_size() -> int:
        names = (target.model.lower(), f"{target.model.lower()}:latest")
        running = _objects(_fetch(target, f"{root}/api/ps"), "models")
        return _size(*(entry.get("context_length") for entry in running if str(entry.get("name")).lower() in names))

    named = {"model": target.model}
    if not loaded_size():
        # The size is settled only when the model is loaded, which a request with no prompt does.
        _fetch(target, f"{root}/api/generate", named, seconds=settings.CREWKEEP_LLM_TIMEOUT_SECONDS)
    card = _fetch(target, f"{root}/api/show", named)
    abilities = card.get("capabilities") or ["tools", "thinking"]
    parameters = _size(_part(card, "model_info").get("general.parameter_count"))
    return Capacity(
        loaded_size() or OLLAMA_CONTEXT,
        is_stated=True,
        truncates=True,
        takes_tools="tools" in abilities,
        may_think="thinking" in abilities,
        is_small=0 < parameters < SMALL_PARAMETERS,
    )


def _fetch(target: Endpoint, url: str, body: Any = None, *, seconds: float = ASKING_SECONDS) -> dict[str, Any]:
    """Empty on any failure. Most servers have no such page, and one that is down fails the call itself."""
    import openai

    client = client_for(target).with_options(timeout=seconds)

    def send() -> object:
        return client.post(url, cast_to=object, body=body) if body else client.get(url, cast_to=object)

    try:
        found = within(seconds, send)
    except (openai.OpenAIError, TimeoutError, ValueError):
        return {}
    return found if isinstance(found, dict) else {}


def _part(page: dict[str, Any], name: str) -> dict[str, Any]:
    part = page.get(name)
    return part if isinstance(part, dict) else {}


def _objects(page: dict[str, Any], name: str) -> list[dict[str, Any]]:
    listed = page.get(name)
    return [entry for entry in listed if isinstance(entry, dict)] if isinstance(listed, list) else []


def _size(*values: Any) -> int:
    return next((value for value in values if isinstance(value, int) and value > 0), 0)
