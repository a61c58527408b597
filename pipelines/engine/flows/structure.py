"""A Flow's steps and what starts each, as the admin draws them."""

from types import CodeType
from typing import Any


def structure_of(flow: Any) -> list[dict[str, Any]]:
    return [
        {
            "name": name,
            "start": method.is_start,
            # The steps and the routers' labels that it listens to, and whether it needs them all.
            "after": names_in(method.listen) + names_in(method.start),
            "all": isinstance(method.listen, dict) and "and" in method.listen,
            "labels": labels_of(flow, name, method),
        }
        for name, method in flow._definition.methods.items()
    ]


def names_in(condition: Any) -> list[str]:
    if isinstance(condition, dict):
        return [name for parts in condition.values() for part in parts for name in names_in(part)]
    return [condition] if isinstance(condition, str) else []


def labels_of(flow: Any, name: str, method: Any) -> list[str] | None:
    """What a router may return. Few declare it, so it is read from the texts in their code. None for other steps."""
    if not method.router:
        return None
    if declared := method.emit or (method.human_feedback and method.human_feedback.emit):
        return list(declared)
    heard = {
        label for each in flow._definition.methods.values() for label in names_in(each.listen) + names_in(each.start)
    }
    code = code_of(flow, name)
    return sorted(heard & {text for text in code.co_consts if isinstance(text, str)}) if code else []


def code_of(flow: Any, name: str) -> CodeType | None:
    """A declarative Flow has none of its own."""
    return getattr(getattr(flow._methods[name], "_meth", None), "__code__", None)
