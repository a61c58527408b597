"""Chat logs, and what is learned from them."""
