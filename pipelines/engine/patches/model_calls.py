"""Journals every call of every model class, with one level of retries, and lets no unfinished reply through."""

import asyncio
import json
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any
from weakref import WeakKeyDictionary

import httpx
from crewai.hooks.dispatch import HookAborted
from crewai.llms import retry
from crewai.llms.base_llm import BaseLLM, LLMCallBlockedError, MissingAPIKeyError, llm_call_context
from crewai.llms.cache import CACHE_BREAKPOINT_KEY
from crewai.llms.providers.openai import completion
from crewai.types.usage_metrics import UsageMetrics
from crewai.utilities import agent_utils
from crewai.utilities.converter import Converter
from crewai.utilities.exceptions.context_window_exceeding_exception import LLMContextLengthExceededError
from django.conf import settings
from openai._streaming import ServerSentEvent
from pydantic import BaseModel

from memory.text import estimate_tokens
from pipelines.engine.default_model import SURELY_FITS_TOKENS, ConfiguredModel
from pipelines.engine.patching import Original, around
from pipelines.engine.services.streams import TextPart
from pipelines.engine.stored_forms import dump_echoes, dump_error, dump_reply, load_error, load_reply, with_echoes
from pipelines.execution import Execution, current
from pipelines.journal.calls import CallResult
from pipelines.llm import chat
from pipelines.llm.client import NO_TOOLS, ModelServer, server_of, tokens_in, within
from pipelines.llm.keys import protect
from pipelines.llm.replies import Reply, asend_gathering, gathering, send_gathering, streamed, without_thinking
from pipelines.llm.retries import Fault, ModelUnavailable, PromptTooLong, diagnose, wait_watchfully, with_retries
from pipelines.models import Call

in_flight: ContextVar["ModelCall | None"] = ContextVar("crewkeep_model_call", default=None)
# Set for each try, so that one which timed out and still trickles in cannot write into the next.
incoming: ContextVar[Reply | None] = ContextVar("crewkeep_incoming_reply", default=None)
# For each run, what its models want back with each of their tool calls.
echoes: WeakKeyDictionary[Execution, dict[str, Any]] = WeakKeyDictionary()


@dataclass
class ModelCall:
    execution: Execution
    llm: BaseLLM
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    usage: UsageMetrics = field(default_factory=UsageMetrics)
    live_object: BaseModel | None = None
    was_sent: bool = False
    # The last request in OpenAI's form, and what came back. CrewAI passes on only a part of that.
    sent: dict[str, Any] = field(default_factory=dict)
    received: Reply = field(default_factory=Reply)
    part: TextPart = field(init=False)

    @property
    def response_model(self) -> Any:
        return self.kwargs.get("response_model") or getattr(self.llm, "response_format", None)

    @property
    def server(self) -> ModelServer:
        return server_of(str(self.llm.base_url), self.llm.model)

    def make(self, send: Callable[..., Any]) -> Any:
        """`send` takes the call's keyword arguments."""
        protect(self.llm.api_key)
        request = self.request()
        answer = self.execution.journal.call(
            Call.Kind.MODEL,
            self.llm.model,
            request,
            lambda: self.ask(send, request),
            # The configured model is no part of a definition, so changing it keeps what is paid for.
            known_as="configured" if isinstance(self.llm, ConfiguredModel) else "",
            agent=getattr(self.kwargs.get("from_agent"), "role", ""),
        )
        if answer.outcome != Call.Outcome.OK:
            raise load_error(answer.result)
        echoes.setdefault(self.execution, {}).update(answer.result.get("echoes", {}))
        text = answer.result.get("text")
        if self.llm.stream and not self.was_sent and isinstance(text, str):
            # Whoever reads the stream gets a replayed reply too.
            with llm_call_context():
                self.llm._emit_stream_chunk_event(text, self.kwargs.get("from_task"), self.kwargs.get("from_agent"))
        return self.live_object or load_reply(answer.result, self.response_model)

    def request(self) -> dict[str, Any]:
        messages = self.args[0] if self.args else self.kwargs["messages"]
        if isinstance(messages, str):
            messages = [{"role": "user", "content": messages}]
        expected = self.response_model
        request = {
            "messages": [{k: v for k, v in message.items() if k != CACHE_BREAKPOINT_KEY} for message in messages],
            "tools": self.kwargs.get("tools"),
            "response_format": expected.model_json_schema() if hasattr(expected, "model_json_schema") else expected,
            "temperature": self.llm.temperature,
        }
        return {name: value for name, value in request.items() if value is not None}

    def ask(self, send: Callable[..., Any], request: dict[str, Any]) -> CallResult:
        self.was_sent = True
        self.part = TextPart(self.execution.journal.scope)
        turn_off_sdk_retries(self.llm)
        token = in_flight.set(self)
        try:
            self.refuse_if_truncated(request)
            attempt = partial(self.send_as_the_server_takes_it, send)
            reply = with_retries(attempt, model=self.llm.model, wait=self.wait, handled_by_caller=self.crewai_handles)
        except (HookAborted, LLMCallBlockedError):
            raise
        except (ModelUnavailable, MissingAPIKeyError) as error:
            raise self.execution.journal.scope.stop(ModelUnavailable(str(error))) from None
        except Exception as error:
            self.part.show("")
            # CrewAI goes on from here, so a resumed run must meet the same error.
            return CallResult(dump_error(error), Call.Outcome.FAILED, *self.tokens(request, str(error)))
        finally:
            in_flight.reset(token)
        if isinstance(reply, str) and "think>" in reply:
            reply = without_thinking(reply)
        self.server.learn_thinking(self.received)
        self.part.show(reply.strip() if isinstance(reply, str) else self.received.text)
        self.live_object = reply if isinstance(reply, BaseModel) else None
        stored = dump_reply(reply) | dump_echoes(self.received)
        return CallResult(stored, Call.Outcome.OK, *self.tokens(request, str(reply)))

    def refuse_if_truncated(self, request: dict[str, Any]) -> None:
        if isinstance(self.llm, ConfiguredModel) and tokens_in(request) > SURELY_FITS_TOKENS:
            try:
                chat.refuse_if_truncated(request)
            except PromptTooLong as error:
                raise LLMContextLengthExceededError(str(error)) from None

    def send_as_the_server_takes_it(self, send: Callable[..., Any]) -> Any:
        while True:
            try:
                return self.send_once(send)
            except Exception as error:
                fault = diagnose(error)
                if fault is None or not self.server.learn(fault, self.sent):
                    raise

    def send_once(self, send: Callable[..., Any]) -> Any:
        kwargs = self.kwargs
        if "json_schema" in self.server.refused:
            kwargs = {name: value for name, value in kwargs.items() if name != "response_model"}
        self.received = Reply()
        token = incoming.set(self.received)
        try:
            if kwargs.get("available_functions"):
                # Such a call runs tools itself, and giving up on it could run one twice.
                return send(**kwargs)
            seconds = getattr(self.llm, "timeout", None)
            limit = seconds if isinstance(seconds, int | float) else settings.CREWKEEP_LLM_TIMEOUT_SECONDS
            growing = self.received if self.llm.stream else Reply()
            with gathering(growing):
                return within(limit, partial(send, **kwargs), glance=partial(self.show, growing))
        finally:
            incoming.reset(token)
            # This also replaces an error of CrewAI's, which then only comes from parsing half a reply.
            self.received.refuse_if_unfinished(self.llm.model)

    def show(self, growing: Reply) -> None:
        self.part.grow(self.server.showable(growing))

    def adapt(self, request: dict[str, Any]) -> dict[str, Any]:
        request = request | {"messages": with_echoes(request["messages"], echoes.get(self.execution, {}))}
        if isinstance(self.llm, ConfiguredModel):
            request["extra_body"] = settings.CREWKEEP_LLM_EXTRA_BODY
        expected = self.kwargs.get("response_model")
        if expected:
            # CrewAI puts its own form of the schema in this one's place, unless the server has refused it.
            request["response_format"] = {
                "type": "json_schema",
                "json_schema": {"schema": expected.model_json_schema()},
            }
        if not (self.llm.stream or self.kwargs.get("available_functions")):
            request = streamed(request)
        self.sent = self.server.adapt(request)
        return {name: value for name, value in self.sent.items() if not (expected and name == "response_format")}

    def crewai_handles(self, error: Exception, fault: Fault) -> bool:
        """It summarises a long prompt, and does without native tools or a response schema where they are refused."""
        if fault.is_overflow:
            self.server.learn_context(fault)
            raise LLMContextLengthExceededError(fault.message) from None
        if agent_utils.is_context_length_exceeded(error) or agent_utils.is_native_tool_calling_unsupported_error(error):
            return True
        return bool(fault.status in (400, 422) and self.kwargs.get("response_model"))

    def wait(self, seconds: float, reason: str) -> None:
        self.execution.note("model_retry", f"{reason} Trying again in {seconds:.1f} s.")
        wait_watchfully(seconds, check=partial(self.execution.journal.check_before_call, Call.Kind.MODEL))

    def tokens(self, request: dict[str, Any], reply: str) -> tuple[int, int]:
        """Estimated where the server reports none, so that a budget still holds."""
        if self.usage.prompt_tokens or self.usage.completion_tokens:
            return self.usage.prompt_tokens, self.usage.completion_tokens
        return estimate_tokens(json.dumps(request, ensure_ascii=False, default=str)), estimate_tokens(reply)


def turn_off_sdk_retries(llm: BaseLLM) -> None:
    for holder in (llm, getattr(llm, "_client", None), getattr(llm, "_async_client", None)):
        if hasattr(holder, "max_retries"):
            holder.max_retries = 0  # type: ignore[union-attr]
        # Azure's SDK
        if policy := getattr(getattr(holder, "_config", None), "retry_policy", None):
            policy.total_retries = 0
        # Bedrock's
        if events := getattr(getattr(holder, "meta", None), "events", None):
            events.unregister("needs-retry.bedrock-runtime", unique_id="retry-config-bedrock-runtime")


def call(original: Original, llm: BaseLLM, /, *args: Any, **kwargs: Any) -> Any:
    send = partial(original, llm, *args)
    # A subclass that calls its parent, or a model that routes to another, is still one call.
    return send(**kwargs) if in_flight.get() else ModelCall(current(), llm, args, kwargs).make(send)


async def acall(original: Original, llm: BaseLLM, /, *args: Any, **kwargs: Any) -> Any:
    if in_flight.get():
        return await original(llm, *args, **kwargs)
    loop = asyncio.get_running_loop()

    def send(**options: Any) -> Any:
        return asyncio.run_coroutine_threadsafe(original(llm, *args, **options), loop).result()

    return await asyncio.to_thread(ModelCall(current(), llm, args, kwargs).make, send)


def journal_method(model_class: type[BaseLLM], name: str) -> None:
    if name in vars(model_class):
        around(model_class, name)(call if name == "call" else acall)


def journal_subclasses(parent: type, done: set[type]) -> None:
    for model_class in set(parent.__subclasses__()) - done:
        done.add(model_class)
        journal_method(model_class, "call")
        journal_method(model_class, "acall")
        journal_subclasses(model_class, done)


def journal_future_subclasses() -> None:
    """Providers are imported on first use, and crews define models of their own."""
    wrap_for_retries = vars(BaseLLM)["_wrap_call_method"].__func__

    def wrap(model_class: type[BaseLLM], name: str) -> None:
        wrap_for_retries(model_class, name)
        journal_method(model_class, name)

    BaseLLM._wrap_call_method = classmethod(wrap)  # type: ignore[method-assign, assignment]


journal_subclasses(BaseLLM, set())
journal_future_subclasses()


@around(retry, "run_with_rate_limit_retry")
@around(retry, "arun_with_rate_limit_retry")
def try_once(original: Original, operation: Callable[[], Any], **options: Any) -> Any:
    return operation()


@around(BaseLLM, "_track_token_usage_internal")
def count_tokens(original: Original, llm: BaseLLM, usage_data: dict[str, Any]) -> None:
    original(llm, usage_data)
    model_call = in_flight.get()
    usage = UsageMetrics.from_provider_dict(usage_data) if model_call else None
    if model_call and usage:
        model_call.usage.add_usage_metrics(usage)


@around(completion.OpenAICompletion, "_prepare_completion_params")
def adapt_request(original: Original, llm: BaseLLM, /, *args: Any, **kwargs: Any) -> dict[str, Any]:
    request, model_call = original(llm, *args, **kwargs), in_flight.get()
    return model_call.adapt(request) if model_call else request


@around(completion, "_raise_for_upstream_error")
def read_whole_reply(original: Original, body: str, **options: Any) -> None:
    if reply := incoming.get():
        reply.read_body(body)
    original(body, **options)


@around(ServerSentEvent, "json")
def read_streamed_reply(original: Original, event: ServerSentEvent) -> Any:
    chunk, reply = original(event), incoming.get()
    if reply and isinstance(chunk, dict):
        reply.read(chunk)
    return chunk


@around(httpx.Client, "send")
def gather_reply(original: Original, client: httpx.Client, request: httpx.Request, **options: Any) -> httpx.Response:
    return send_gathering(partial(original, client), request, **options)


@around(httpx.AsyncClient, "send")
def agather_reply(original: Original, client: httpx.AsyncClient, request: httpx.Request, **options: Any) -> Any:
    return asend_gathering(partial(original, client), request, **options)


@around(BaseLLM, "_emit_stream_chunk_event")
def read_other_providers(original: Original, llm: BaseLLM, /, chunk: str, *args: Any, **kwargs: Any) -> None:
    """With `stream=True`, every provider's class reports its text here. OpenAI's has been read already."""
    reply = incoming.get()
    if reply and not (reply.has_choice or kwargs.get("tool_call")):
        reply.content += chunk
    original(llm, chunk, *args, **kwargs)


@around(BaseLLM, "_emit_call_completed_event")
def read_ending(original: Original, llm: BaseLLM, /, *args: Any, **kwargs: Any) -> None:
    """Every provider's class reports here why its reply ended."""
    reply, ending = incoming.get(), kwargs.get("finish_reason")
    if reply and ending:
        reply.ending = str(ending).rpartition(".")[2]
    original(llm, *args, **kwargs)


@around(BaseLLM, "is_context_window_overflowing_threshold")
def count_without_retries(original: Original, llm: BaseLLM, /, *args: Any, **kwargs: Any) -> bool:
    """Some providers are asked to count the prompt, before the first call has turned their retries off."""
    turn_off_sdk_retries(llm)
    return original(llm, *args, **kwargs)


@around(Converter, "to_json")
def convert_through_the_model(original: Original, converter: Converter, current_attempt: int = 1) -> str:
    """The original builds a client of its own, which the journal would not see."""
    return converter.to_pydantic().model_dump_json()


@around(agent_utils, "is_native_tool_calling_unsupported_error")
def know_more_refusals(original: Original, error: BaseException) -> bool:
    return original(error) or NO_TOOLS.search(str(error)) is not None
