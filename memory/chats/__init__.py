"""Conversations and their messages: how they are written, read, summarised and imported."""
