"""The line from a run's own process to its worker, and the reason why the run is to stop.

CrewAI swallows exceptions, so that reason is kept here, and is raised again once the crew has unwound.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TypeVar

T = TypeVar("T")


class Relay(ABC):
    reason: BaseException | None = None

    @abstractmethod
    def ask(self, request: Callable[[], T]) -> T:
        """Have the worker's thread do this, and wait for it."""

    @abstractmethod
    def busy(self) -> AbstractContextManager[None]:
        """Marks a call or a step, which is waited for even if the crew ends first, since it is already paid for."""

    @abstractmethod
    def abort(self) -> Exception:
        """The one kind of exception that a crew neither retries nor hides."""

    def stop(self, reason: BaseException) -> Exception:
        """Keep the first reason, and return the exception that unwinds the crew."""
        self.reason = self.reason or reason
        return self.abort()

    @property
    def is_stopping(self) -> bool:
        return self.reason is not None

    def resume(self) -> None:  # noqa: B027 (only a Flow's step needs to know)
        """A call is about to return to the project's own code."""
