"""The steps of memory that ask a chat model."""
