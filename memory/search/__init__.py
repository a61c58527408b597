"""Keyword and vector search over plain text and arrays. Nothing here knows a Django model."""
