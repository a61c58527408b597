"""Questions for the archive, which is above this package."""

from django.dispatch import Signal

# Sent with the unsaved `messages` of an import. A receiver returns the event ids of those that it holds outside SQL.
kept_elsewhere = Signal()

# Sent with a `conversation` whose summary is made from the start. A receiver returns its messages that have left SQL.
said_elsewhere = Signal()
