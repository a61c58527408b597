"""Asking the chat model outside a crew. Each question is a pair of templates: its instructions and its material."""

from typing import Any

from django.template.loader import render_to_string

from memory.errors import Unavailable
from memory.text import estimate_tokens
from pipelines.llm import chat
from pipelines.llm.replies import Unfinished, json_objects, without_thinking

# In a template, this line parts the instructions from the material.
DIVIDER = "\n-----\n"
LINE_TOKENS = 40


class UnusableReply(Unavailable):
    pass


def ask_for_text(template: str, **context: Any) -> str:
    instructions, _, material = render_to_string(f"learning/{template}.txt", context).partition(DIVIDER)
    messages = [{"role": "system", "content": instructions.strip()}, {"role": "user", "content": material.strip()}]
    return without_thinking(chat.complete(messages))


def ask_for_line(template: str, text: str) -> str:
    """For a small model, which follows examples better than instructions. Each example is a line, TEXT => REPLY."""
    instructions, _, examples = render_to_string(f"learning/{template}.txt").partition(DIVIDER)
    messages = [{"role": "system", "content": instructions.strip()}]
    for example in examples.strip().splitlines():
        question, _, reply = example.partition(" => ")
        messages += [{"role": "user", "content": question}, {"role": "assistant", "content": reply}]
    limits = {} if chat.capacity().may_think else {"temperature": 0, "max_tokens": LINE_TOKENS, "stop": ["\n"]}
    try:
        reply = chat.send({"messages": [*messages, {"role": "user", "content": text}]} | limits).text
    except Unfinished:
        return ""
    return without_thinking(reply).strip().partition("\n")[0]


def ask_for_object(template: str, *, having: set[str], **context: Any) -> dict[str, Any]:
    """The reply's last JSON object that has one of these keys. Earlier ones are often an echo of the example."""
    for found in reversed(json_objects(ask_for_text(template, **context))):
        if having & found.keys():
            return found
    raise UnusableReply(
        f"The model's reply held no JSON object with {' or '.join(map(repr, sorted(having)))}. "
        "Retry, or set CREWKEEP_LLM_MODEL to a model that follows instructions better."
    )


def one_line(text: str, tokens: int) -> str:
    """At most that many tokens of the text, on one line, so that it cannot pass for a heading of the prompt."""
    text = " ".join(text[: max(tokens, 0) * 16].split())
    if estimate_tokens(text) <= tokens:
        return text
    while text and (excess := estimate_tokens(text) + 1 - tokens) > 0:
        text = text[:-excess]
    return f"{text}…" if text else ""
