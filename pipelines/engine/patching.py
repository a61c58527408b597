"""Wraps parts of CrewAI, whose hooks and events can watch a call but cannot answer it.

Classes are patched, not objects, because CrewAI makes agents, models and tools of its own while a crew runs.
A patch acts only inside `managed()`. Anywhere else in the process CrewAI is as it was.
"""

import inspect
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import wraps
from types import ModuleType
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])
Original = Callable[..., Any]

is_managed = ContextVar("crewkeep_managed", default=False)
# Every function that has been wrapped, by name. A test tells which of them an upgrade of CrewAI has changed.
originals: dict[str, Original] = {}


@contextmanager
def managed() -> Iterator[None]:
    token = is_managed.set(True)
    try:
        yield
    finally:
        is_managed.reset(token)


def around(owner: type | ModuleType, name: str) -> Callable[[F], F]:
    """Call the decorated function in place of `owner.name`, with the original as its first argument."""

    def install(replacement: F) -> F:
        original = getattr(owner, name)

        def call(*args: Any, **kwargs: Any) -> Any:
            return replacement(original, *args, **kwargs) if is_managed.get() else original(*args, **kwargs)

        async def acall(*args: Any, **kwargs: Any) -> Any:
            return await call(*args, **kwargs)

        patched = wraps(original)(acall if inspect.iscoroutinefunction(original) else call)
        originals[f"{getattr(owner, '__qualname__', owner.__name__)}.{name}"] = original
        is_static = isinstance(inspect.getattr_static(owner, name), staticmethod)
        for holder in holders(owner, name):
            setattr(holder, name, staticmethod(patched) if is_static else patched)
        return replacement

    return install


def holders(owner: type | ModuleType, name: str) -> list[type | ModuleType]:
    """A module's function is also held by each module of CrewAI that has imported it by name."""
    if isinstance(owner, type):
        return [owner]
    modules = [module for path, module in sys.modules.copy().items() if path.startswith("crewai.")]
    return [module for module in modules if vars(module).get(name) is getattr(owner, name)]
