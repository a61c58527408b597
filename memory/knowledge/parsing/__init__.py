"""Bytes to clauses: `formats` chooses a reader and splits what it gives, and `process` sets limits on that."""

from memory.knowledge.parsing.formats import READERS_VERSION, SUFFIXES, check_file, parse
from memory.knowledge.readers.documents import ParsedClause, ParsedDocument

__all__ = ["READERS_VERSION", "SUFFIXES", "ParsedClause", "ParsedDocument", "check_file", "parse"]
