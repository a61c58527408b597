"""Limits on the documents that are read."""
