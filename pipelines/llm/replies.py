"""Reading what a chat model sent: it stops short, refuses, thinks aloud, and wraps its JSON in prose and fences."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

import json_repair

from pipelines.llm.keys import known_keys, redact
from pipelines.llm.retries import ErrorInReply, ModelUnavailable

# Far above any structured reply, and low enough that repairing a runaway one stays quick.
MAX_CHARACTERS = 30_000
MAX_OBJECTS = 50

OBJECT_START = re.compile(r"""\{\s*(?:["'“][^\n"'”]{1,80}["'”]|\w+)\s*[:：]""")
FENCED = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
DECODER = json.JSONDecoder(strict=False)

# Why a reply ended, in the words of OpenAI, Anthropic, Bedrock and Gemini.
CUT_OFF = {"length", "max_tokens", "max_output_tokens", "incomplete", "model_context_window_exceeded"}
FILTERED = {"content_filter", "content_filtered", "guardrail_intervened", "safety", "recitation", "prohibited_content"}
BROKEN = {"error", "insufficient_system_resource"}
# DeepSeek and OpenRouter want their thoughts back with the results of the tools that they called.
THOUGHTS = ("reasoning_content", "reasoning_details")


class Unfinished(ModelUnavailable):
    """The model was cut off, filtered or refused. The same request would end the same way, so it is not retried."""


@dataclass
class Reply:
    """A completion, read from one body or from the chunks of a stream."""

    content: str = ""
    tool_calls: list[dict[str, Any]] = field(default_factory=list)
    thoughts: dict[str, Any] = field(default_factory=dict)
    refusal: str = ""
    ending: str = ""
    usage: dict[str, Any] = field(default_factory=dict)
    has_choice: bool = False

    @property
    def prompt_tokens(self) -> int:
        return self.usage.get("prompt_tokens", 0)

    @property
    def completion_tokens(self) -> int:
        return self.usage.get("completion_tokens", 0)

    @property
    def text(self) -> str:
        return without_thinking(self.content)

    @property
    def so_far(self) -> str:
        """What may be shown of a reply that is still growing. Its end may be half a key, or half a thinking tag."""
        text = redact(self.content).rpartition("</think>")[2].partition("<think>")[0]
        unfinished = [
            size for mark in ["<think>", *known_keys()] for size in range(len(mark)) if text.endswith(mark[:size])
        ]
        return text[: len(text) - max(unfinished)].lstrip()

    def read_body(self, body: str) -> None:
        try:
            self.read(json.loads(body))
        except (ValueError, LookupError, TypeError, AttributeError):
            self.has_choice = False

    def read(self, payload: dict[str, Any]) -> None:
        choice = (payload.get("choices") or [{}])[0]
        self.ending = choice.get("finish_reason") or self.ending
        error = payload.get("error") or choice.get("error")
        if error or self.ending in BROKEN:
            raise ErrorInReply(error or self.ending)
        self.usage |= {name: value for name, value in (payload.get("usage") or {}).items() if value}
        message = choice.get("message") or choice.get("delta") or {}
        self.has_choice = self.has_choice or bool(message or self.ending)
        self.content += _text_of(message.get("content"))
        self.refusal += message.get("refusal") or ""
        for call in message.get("tool_calls") or []:
            self._add_call(call, is_piece=not choice.get("message"))
        for name in THOUGHTS:
            if (part := message.get(name)) is not None:
                self.thoughts[name] = self.thoughts[name] + part if name in self.thoughts else part

    def _add_call(self, call: dict[str, Any], *, is_piece: bool) -> None:
        """A stream sends a call in pieces under one index. Gemini gives all its calls one index, and each an id."""
        same = [each for each in self.tool_calls if is_piece and each.get("index") == call.get("index")]
        if not same or call.get("id") not in (None, "", same[-1].get("id")):
            self.tool_calls.append(call)
            return
        begun, more = same[-1].get("function") or {}, call.get("function") or {}
        function = {
            "name": begun.get("name") or more.get("name"),
            "arguments": (begun.get("arguments") or "") + (more.get("arguments") or ""),
        }
        same[-1].update({name: value for name, value in call.items() if value}, function=function)

    def as_completion(self) -> dict[str, Any]:
        """The body that a server would have sent in place of the stream."""
        message = {"role": "assistant", "content": self.content or None, "refusal": self.refusal or None}
        calls = {"tool_calls": list(map(_whole_call, self.tool_calls))} if self.tool_calls else {}
        choice = {"index": 0, "message": message | calls | self.thoughts, "finish_reason": self.ending or "stop"}
        counts = {"prompt_tokens": 0, "completion_tokens": 0, "total_tokens": 0}
        usage = counts | self.usage if self.usage else None
        return {"object": "chat.completion", "choices": [choice] if self.has_choice else [], "usage": usage}

    def refuse_if_unfinished(self, model: str) -> None:
        ending = self.ending.lower()
        if self.refusal or ending == "refusal":
            raise Unfinished(f"The model {model} refused: {redact(self.refusal or self.text)[:500]}")
        if ending in FILTERED:
            raise Unfinished(f"The provider's content filter stopped the reply of the model {model} ({ending}).")
        if ending in CUT_OFF:
            raise Unfinished(
                f"The reply of the model {model} was cut off at its length limit ({ending}). "
                "Raise max_tokens or the server's context size, or ask for less."
            )


def _whole_call(call: dict[str, Any]) -> dict[str, Any]:
    function = call.get("function") or {}
    completed = {"type": "function", "function": function | {"arguments": function.get("arguments") or "{}"}}
    return {name: value for name, value in call.items() if name != "index"} | completed


def _text_of(content: Any) -> str:
    """Mistral's reasoning models send a list of parts, of which some are thoughts."""
    if isinstance(content, list):
        return "".join(part.get("text", "") for part in content if part.get("type") == "text")
    return content or ""


def without_thinking(reply: str) -> str:
    """Drop a reasoning model's thoughts. Some servers omit the opening tag, and a cut-off reply has no closing one."""
    return reply.rpartition("</think>")[2].partition("<think>")[0].strip()


def without_fence(text: str) -> str:
    """The inside of a text that is one fenced block. Any other text is returned as it is."""
    fenced = FENCED.fullmatch(text.strip())
    return fenced[1] if fenced and "```" not in fenced[1] else text


def json_objects(reply: str) -> list[dict[str, Any]]:
    """The outermost JSON objects in a reply, in order, with slips of syntax repaired."""
    return [value for value in _values(without_thinking(reply)[:MAX_CHARACTERS]) if isinstance(value, dict)]


def _values(text: str) -> Iterator[Any]:
    position = 0
    for _ in range(MAX_OBJECTS):
        if not (opening := OBJECT_START.search(text, position)):
            return
        try:
            value, position = DECODER.raw_decode(text, opening.start())
        except (ValueError, RecursionError):
            position = _end_of_object(text, opening.start())
            value = _repaired(text[opening.start() : position])
        yield value


def _end_of_object(text: str, start: int) -> int:
    depth = 0
    for brace in re.compile("[{}]").finditer(text, start):
        depth += 1 if brace[0] == "{" else -1
        if depth == 0:
            return brace.end()
    return len(text)


def _repaired(text: str) -> Any:
    try:
        return json_repair.loads(text)
    except (ValueError, RecursionError):
        return None
