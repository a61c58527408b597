"""The assistant's calls to the chat model. Each is journalled, so a run that resumes pays for none twice."""

import json
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any

from django.template.loader import render_to_string

from memory.text import estimate_tokens
from pipelines.execution import Execution
from pipelines.journal.calls import Answer
from pipelines.journal.limits import check_may_go_on
from pipelines.llm import chat
from pipelines.llm.client import endpoint
from pipelines.llm.replies import Unfinished
from pipelines.llm.retries import PromptTooLong, wait_watchfully
from pipelines.llm.servers import tokens_in
from pipelines.models import Call

RESEARCHER, JUDGE, WRITER = "Policy researcher", "Answer checker", "Report writer"
# A small model that begins to repeat itself would go on for minutes.
MAX_REPLY_TOKENS = 700
YES = re.compile(r"\W*(?:(?:answer|verdict)\W+)?(?:yes\b|是(?!否)|支持)", re.IGNORECASE)

Message = dict[str, Any]


@dataclass(frozen=True)
class Turn:
    text: str
    tool_calls: list[dict[str, Any]]
    # As it is sent back, with whatever the provider wants to see again.
    message: Message


def prompt(template: str, **context: Any) -> list[Message]:
    """A small model does better with no system message."""
    roles = {"user": template} if chat.capacity().is_small else {"system": "system", "user": template}
    texts = {role: render_to_string(f"assistant/{name}.txt", context).strip() for role, name in roles.items()}
    return [{"role": role, "content": text} for role, text in texts.items()]


def consult(
    execution: Execution,
    messages: Sequence[Message],
    *,
    agent: str,
    tools: Sequence[Any] = (),
    show: Callable[[str], None] | None = None,
) -> Turn:
    """`show` is given the text so far while the model writes. It may consult the model itself."""
    request: dict[str, Any] = {"messages": list(messages)} | ({"tools": list(tools)} if tools else {})
    scope = execution.journal.scope

    def wait(seconds: float, reason: str) -> None:
        execution.note("model_retry", f"{reason} Trying again in {seconds:.1f} s.")
        wait_watchfully(seconds, check=partial(execution.journal.check_before_call, Call.Kind.MODEL))

    def show_beside_the_call(text: str) -> None:
        # What it asks is no part of this call, and has an agent of its own.
        if show:
            with scope.enter():
                show(text)

    def produce() -> Answer:
        # Thinking models loop at temperature 0, and their thoughts count towards the length.
        limits: dict[str, Any] = {} if chat.capacity().may_think else {"temperature": 0, "max_tokens": MAX_REPLY_TOKENS}
        if limits and agent == JUDGE:
            limits["stop"] = [".", ","]
        watch = partial(check_may_go_on, execution.lease)
        reply = chat.send(request | limits, wait=wait, watch=watch, show=show_beside_the_call if show else None)
        result = (
            {"tool_calls": reply.tool_calls, "thoughts": reply.thoughts} if reply.tool_calls else {"text": reply.text}
        )
        # Estimated where the server reports none, so that a budget still holds.
        written = reply.completion_tokens or estimate_tokens(json.dumps(result, ensure_ascii=False))
        return Answer(result, Call.Outcome.OK, reply.prompt_tokens or tokens_in(request), written)

    call = execution.journal.call
    result = call(Call.Kind.MODEL, endpoint().model, request, produce, known_as="configured", agent=agent).result
    text, calls = result.get("text", ""), result.get("tool_calls", [])
    message = {"role": "assistant", "content": text} | ({"tool_calls": calls} | result["thoughts"] if calls else {})
    return Turn(text, calls, message)


def judge(execution: Execution, question: str, quote: str, claim: str) -> bool:
    """Anything but a plain yes is a no."""
    content = render_to_string("assistant/judge.txt", {"quote": quote, "question": question, "claim": claim}).strip()
    try:
        return YES.match(consult(execution, [{"role": "user", "content": content}], agent=JUDGE).text) is not None
    except (Unfinished, PromptTooLong):
        return False
