from memory.models.chats import Conversation, Message, RejectedMessage, Summary
from memory.models.facts import Bank, Block, Distillation, DistilledFact, Fact, FactType, Mention, Retirement
from memory.models.recall import Embedding, Indexing, RecallLog

__all__ = [
    "Bank",
    "Block",
    "Conversation",
    "Distillation",
    "DistilledFact",
    "Embedding",
    "Fact",
    "FactType",
    "Indexing",
    "Mention",
    "Message",
    "RecallLog",
    "RejectedMessage",
    "Retirement",
    "Summary",
]
