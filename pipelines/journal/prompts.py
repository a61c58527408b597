"""Keeps the journal linear. An agent sends its whole conversation with every call, so a row holds only what is new.

Such a row's request is {"continues": KEY, "kept": N, "same": [NAME, ...], ...}. It stands for the first N messages
of the call with that key, followed by its own, and for that call's values of the names in "same".
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any

from pipelines.models import Call


@dataclass(frozen=True)
class Prompt:
    """A model call's request in its three forms."""

    given: dict[str, Any]
    whole: dict[str, Any]
    short: dict[str, Any]


class Prompts:
    """The last prompt of each conversation with a model, which its scope and first message tell apart."""

    def __init__(self, as_stored: Callable[[Any], Any]) -> None:
        self._as_stored = as_stored
        self._last: dict[tuple[str, str], tuple[str, Prompt]] = {}

    def prepare(self, path: str, given: dict[str, Any]) -> Prompt:
        if (conversation := conversation_of(path, given)) not in self._last:
            whole = self._as_stored(given)
            return Prompt(given, whole, whole)
        key, last = self._last[conversation]
        kept = common_length(last.given["messages"], given["messages"])
        same = [name for name, value in given.items() if name != "messages" and last.given.get(name, ...) == value]
        new = self._as_stored(
            {name: given[name] for name in given if name not in same} | {"messages": given["messages"][kept:]}
        )
        short = {"continues": key, "kept": kept, "same": same, **new}
        return Prompt(given, lengthened(short, last.whole), short)

    def keep(self, path: str, key: str, prompt: Prompt) -> None:
        """Call this once the prompt's row is in the journal."""
        # The caller may go on to change its own list.
        given = prompt.given | {"messages": [dict(message) for message in prompt.given["messages"]]}
        self._last[conversation_of(path, given)] = key, Prompt(given, prompt.whole, prompt.short)


def is_prompt(kind: str, request: Any) -> bool:
    return kind == Call.Kind.MODEL and isinstance(request, dict) and bool(request.get("messages"))


def conversation_of(path: str, request: dict[str, Any]) -> tuple[str, str]:
    return path, str(request["messages"][0])


def common_length(first: list[Any], second: list[Any]) -> int:
    pairs = enumerate(zip(first, second, strict=False))
    return next((position for position, (one, other) in pairs if one != other), min(len(first), len(second)))


def lengthened(short: dict[str, Any], earlier: dict[str, Any]) -> dict[str, Any]:
    own = {name: value for name, value in short.items() if name not in ("continues", "kept", "same")}
    own["messages"] = earlier["messages"][: short["kept"]] + short["messages"]
    return own | {name: earlier[name] for name in short["same"]}


def whole_requests(calls: Iterable[Call]) -> Iterator[tuple[Call, Any]]:
    """Each of a run's calls, which come in their order, with its request as it was sent."""
    prompts: dict[str, dict[str, Any]] = {}
    for call in calls:
        request = call.request
        if call.kind == Call.Kind.MODEL and isinstance(request, dict):
            if request.get("continues") in prompts:
                request = lengthened(request, prompts[request["continues"]])
            prompts[call.key] = request
        yield call, request
