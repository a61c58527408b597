"""Journals every call of every model class, with one level of retries."""

import asyncio
import json
import time
from collections.abc import Callable
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from crewai.hooks.dispatch import HookAborted
from crewai.llms import retry
from crewai.llms.base_llm import BaseLLM, LLMCallBlockedError, MissingAPIKeyError
from crewai.llms.cache import CACHE_BREAKPOINT_KEY
from crewai.types.usage_metrics import UsageMetrics
from crewai.utilities import agent_utils
from crewai.utilities.converter import Converter
from pydantic import BaseModel

from memory.text import estimate_tokens
from pipelines.engine.default_model import ConfiguredModel
from pipelines.engine.patching import Original, around
from pipelines.engine.stored_forms import dump_error, dump_reply, load_error, load_reply
from pipelines.execution import Execution, current
from pipelines.journal.calls import Answer
from pipelines.llm.keys import protect
from pipelines.llm.retries import Fault, ModelUnavailable, with_retries
from pipelines.models import Call

NAP_SECONDS = 0.5
# How vLLM and llama.cpp refuse native tool calls unless they were started with these flags.
NO_NATIVE_TOOLS = ("--enable-auto-tool-choice", "requires --jinja")

in_flight: ContextVar["ModelCall | None"] = ContextVar("crewkeep_model_call", default=None)


@dataclass
class ModelCall:
    execution: Execution
    llm: BaseLLM
    args: tuple[Any, ...]
    kwargs: dict[str, Any]
    usage: UsageMetrics = field(default_factory=UsageMetrics)
    live_object: BaseModel | None = None

    @property
    def response_model(self) -> Any:
        return self.kwargs.get("response_model") or getattr(self.llm, "response_format", None)

    def make(self, send: Callable[[], Any]) -> Any:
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

    def ask(self, send: Callable[[], Any], request: dict[str, Any]) -> Answer:
        turn_off_sdk_retries(self.llm)
        token = in_flight.set(self)
        try:
            reply = with_retries(send, model=self.llm.model, wait=self.wait, handled_by_caller=self.crewai_handles)
        except (HookAborted, LLMCallBlockedError):
            raise
        except (ModelUnavailable, MissingAPIKeyError) as error:
            raise self.execution.journal.scope.stop(ModelUnavailable(str(error))) from None
        except Exception as error:
            # CrewAI goes on from here, so a resumed run must meet the same error.
            return Answer(dump_error(error), Call.Outcome.FAILED, *self.tokens(request, str(error)))
        finally:
            in_flight.reset(token)
        self.live_object = reply if isinstance(reply, BaseModel) else None
        return Answer(dump_reply(reply), Call.Outcome.OK, *self.tokens(request, str(reply)))

    def crewai_handles(self, error: Exception, fault: Fault) -> bool:
        """It summarises a long prompt, and does without native tools or a response schema where they are refused."""
        if agent_utils.is_context_length_exceeded(error) or agent_utils.is_native_tool_calling_unsupported_error(error):
            return True
        return bool(fault.status in (400, 422) and self.kwargs.get("response_model"))

    def wait(self, seconds: float, reason: str) -> None:
        self.execution.note("model_retry", f"{reason} Trying again in {seconds:.1f} s.")
        until = time.monotonic() + seconds
        while True:
            self.execution.journal.check_before_call(Call.Kind.MODEL)
            if (left := until - time.monotonic()) <= 0:
                return
            time.sleep(min(left, NAP_SECONDS))

    def tokens(self, request: dict[str, Any], reply: str) -> tuple[int, int]:
        """Estimated where the server reports none, so that a budget still holds."""
        if self.usage.prompt_tokens or self.usage.completion_tokens:
            return self.usage.prompt_tokens, self.usage.completion_tokens
        return estimate_tokens(json.dumps(request, ensure_ascii=False, default=str)), estimate_tokens(reply)


def turn_off_sdk_retries(llm: BaseLLM) -> None:
    for holder in (llm, getattr(llm, "_client", None), getattr(llm, "_async_client", None)):
        if holder is not None and hasattr(holder, "max_retries"):
            holder.max_retries = 0


def call(original: Original, llm: BaseLLM, /, *args: Any, **kwargs: Any) -> Any:
    send = partial(original, llm, *args, **kwargs)
    # A subclass that calls its parent, or a model that routes to another, is still one call.
    return send() if in_flight.get() else ModelCall(current(), llm, args, kwargs).make(send)


async def acall(original: Original, llm: BaseLLM, /, *args: Any, **kwargs: Any) -> Any:
    if in_flight.get():
        return await original(llm, *args, **kwargs)
    loop = asyncio.get_running_loop()

    def send() -> Any:
        return asyncio.run_coroutine_threadsafe(original(llm, *args, **kwargs), loop).result()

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
    if (model_call := in_flight.get()) and (usage := UsageMetrics.from_provider_dict(usage_data)):
        model_call.usage.add_usage_metrics(usage)


@around(Converter, "to_json")
def convert_through_the_model(original: Original, converter: Converter, current_attempt: int = 1) -> str:
    """The original builds a client of its own, which the journal would not see."""
    return converter.to_pydantic().model_dump_json()


@around(agent_utils, "is_native_tool_calling_unsupported_error")
def know_more_refusals(original: Original, error: BaseException) -> bool:
    return original(error) or any(words in str(error) for words in NO_NATIVE_TOOLS)
