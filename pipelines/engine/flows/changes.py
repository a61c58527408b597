"""The difference between two JSON values, as a list of changes.

Each is [ACTION, PATH, ...]. Adding to a list, a text or a number is told apart from replacing it, so that the changes
of one step still make sense without those that a parallel step made in between.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from copy import deepcopy
from typing import Any

Change = list[Any]


def changes_between(old: Any, new: Any, path: tuple[str | int, ...] = ()) -> Iterator[Change]:
    kind = type(new) if type(old) is type(new) else None
    if kind is dict and _keeps_order(old, new):
        yield from (["drop", [*path, key]] for key in old if key not in new)
        for key, value in new.items():
            yield from changes_between(old[key], value, (*path, key)) if key in old else [["set", [*path, key], value]]
    elif kind is list and len(new) >= len(old):
        for index, item in enumerate(old):
            yield from changes_between(item, new[index], (*path, index))
        if len(new) > len(old):
            yield ["extend", list(path), new[len(old) :]]
    elif kind and kind is not dict and old == new:
        return
    elif kind is str and old and new.startswith(old):
        yield ["extend", list(path), new[len(old) :]]
    elif kind in (int, float):
        yield ["count", list(path), old, new]
    else:
        yield ["set", list(path), new]


def _keeps_order(old: dict[str, Any], new: dict[str, Any]) -> bool:
    """The order of keys shows in a prompt."""
    kept = [key for key in old if key in new]
    return list(new)[: len(kept)] == kept


def with_changes(value: Any, changes: Iterable[Change]) -> Any:
    top = [deepcopy(value)]
    for action, path, *operands in changes:
        holder: Any = top
        keys = [0, *path]
        # What it changed may have been put there by a step that is left out.
        with suppress(LookupError, TypeError):
            for key in keys[:-1]:
                holder = holder[key]
            _apply_change(holder, keys[-1], action, deepcopy(operands))
    return top[0]


def _apply_change(holder: Any, key: str | int, action: str, operands: list[Any]) -> None:
    now = holder.get(key) if isinstance(holder, dict) else holder[key]
    match action, operands:
        case "drop", []:
            del holder[key]
        case "extend", [more] if type(now) is type(more):
            holder[key] += more
        case "count", [old, new] if now != old:
            holder[key] = (now or 0) + new - old
        case _:
            holder[key] = operands[-1]
