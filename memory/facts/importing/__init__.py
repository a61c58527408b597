"""Brings memories in from an export, a hand-written file or CrewAI's own store. Safe to repeat."""

from memory.facts.importing.replay import Imported, import_memory
from memory.facts.importing.sources import read_records

__all__ = ["Imported", "import_memory", "read_records"]
