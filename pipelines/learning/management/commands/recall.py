from memory.management.commands import recall
from pipelines.learning.deep_recall import recall_deeply


class Command(recall.Command):
    """Takes the place of `memory`'s command, which may not ask a model."""

    recall = staticmethod(recall_deeply)
