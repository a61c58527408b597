"""Finds the facts, summaries and past messages that bear on a query."""

from memory.recall.filters import Filters
from memory.recall.recollections import Kind, Recollection, ScoreParts
from memory.recall.searching import recall

__all__ = ["Filters", "Kind", "Recollection", "ScoreParts", "recall"]
