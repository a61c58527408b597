"""Finds the facts, summaries and past messages that bear on a query."""

from memory.recall.search import recall

__all__ = ["recall"]
