"""Facts and their recall."""
