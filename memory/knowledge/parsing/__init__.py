"""Bytes to blocks to clauses. `readers` has a module for each format, and `splitter` lists the stages after that."""

from memory.knowledge.parsing.documents import ParsedClause, ParsedDocument
from memory.knowledge.parsing.formats import READERS_VERSION, SUFFIXES, check_file, parse

__all__ = ["READERS_VERSION", "SUFFIXES", "ParsedClause", "ParsedDocument", "check_file", "parse"]
