"""Blocks of running text to clauses. `splitter` lists the stages."""
