"""Single calls to the configured chat model, outside a crew."""

import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from django.conf import settings

from pipelines.llm.client import NO_TOOLS, Capacity, Endpoint, client_for, endpoint, server_of, tokens_in, within
from pipelines.llm.keys import redact
from pipelines.llm.replies import Reply, gathering, streamed
from pipelines.llm.retries import Fault, ModelUnavailable, PromptTooLong, diagnose, with_retries

# What is kept free of a context window, for the reply and for the error of an estimate.
REPLY_SHARE = 0.25
MAX_REPLY_TOKENS = 8000


class ToolsRefused(ModelUnavailable):
    pass


def is_configured() -> bool:
    return bool(settings.CREWKEEP_LLM_MODEL)


def capacity() -> Capacity:
    target = endpoint()
    return server_of(target.url, target.model).capacity(target)


def prompt_room() -> int:
    """The tokens that a prompt may have."""
    context = capacity().context
    return context - min(int(context * REPLY_SHARE), MAX_REPLY_TOKENS)


def refuse_if_truncated(request: dict[str, Any]) -> None:
    """Report the overflow that the server would hide."""
    if capacity().truncates and tokens_in(request) > prompt_room():
        raise PromptTooLong(
            f"It has about {tokens_in(request):,} tokens, and the context holds {capacity().context:,}."
        )


def complete(messages: Sequence[Mapping[str, str]]) -> str:
    """The model's reply to messages with a role and a content. Raises ModelUnavailable."""
    return send({"messages": list(messages)}).text


def send(
    request: dict[str, Any],
    *,
    wait: Callable[[float, str], None] = lambda seconds, _: time.sleep(seconds),
    watch: Callable[[], None] = lambda: None,
    show: Callable[[str], None] | None = None,
) -> Reply:
    """The whole reply to a request in OpenAI's form.

    `wait` passes the time before a retry, and `watch` may abandon the call. While the model writes, `show` is given
    the text so far, again and again. After a retry that text starts anew.
    """
    target = endpoint()
    server = server_of(target.url, target.model)
    refuse_if_truncated(request)
    request = request | {"model": target.model, "extra_body": settings.CREWKEEP_LLM_EXTRA_BODY}
    request = streamed(request) if show else request

    def attempt() -> Reply:
        while True:
            adapted = server.adapt(request)
            try:
                return _post(target, adapted, watch, show)
            except Exception as error:
                fault = diagnose(error)
                if fault is None or not server.learn(fault, adapted):
                    raise

    def raise_if_caller_can_mend(error: Exception, fault: Fault) -> bool:
        if fault.is_overflow:
            server.learn_context(fault)
            raise PromptTooLong(fault.describe(target.model))
        if "tools" in request and NO_TOOLS.search(fault.message):
            server.refused.add("tools")
            raise ToolsRefused(fault.describe(target.model))
        return False

    reply = with_retries(attempt, model=target.model, wait=wait, handled_by_caller=raise_if_caller_can_mend)
    reply.refuse_if_unfinished(target.model)
    return reply


def _post(
    target: Endpoint, request: dict[str, Any], watch: Callable[[], None], show: Callable[[str], None] | None
) -> Reply:
    server, growing = server_of(target.url, target.model), Reply()

    def glance() -> None:
        if show and not (growing.ending or growing.tool_calls):
            show(server.showable(growing))

    def post() -> Any:
        with gathering(growing):
            return client_for(target).chat.completions.with_raw_response.create(**request)

    response = within(settings.CREWKEEP_LLM_TIMEOUT_SECONDS, post, watch=watch, glance=glance if show else None)
    reply = Reply()
    reply.read_body(response.text)
    if not reply.has_choice:
        raise ModelUnavailable(
            f"The server of the model {target.model} did not send a chat completion. Check CREWKEEP_LLM_BASE_URL."
        )
    server.learn_thinking(reply)
    reply.content = redact(reply.content)
    return reply
