"""Tells other programs what has happened. `events` stores a delivery with its event, and `sending` posts it."""
