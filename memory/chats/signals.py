from django.dispatch import Signal

# Sent with the unsaved `messages` of an import. A receiver returns the event ids of those that it holds outside SQL.
kept_elsewhere = Signal()
