"""Tells other programs what has happened. A delivery is stored here with its event, and `project.webhooks` posts it."""
