"""Reading what a chat model wrote: it thinks aloud, and wraps its JSON in prose and fences."""

import json
import re
from collections.abc import Iterator
from typing import Any

import json_repair

# Far above any structured reply, and low enough that repairing a runaway one stays quick.
MAX_CHARACTERS = 30_000
MAX_OBJECTS = 50

OBJECT_START = re.compile(r"""\{\s*(?:["'“][^\n"'”]{1,80}["'”]|\w+)\s*[:：]""")
FENCED = re.compile(r"```\w*\n(.*)\n```", re.DOTALL)
DECODER = json.JSONDecoder(strict=False)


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
