from memory.models.chats import Contribution, Conversation, ForgottenMessage, Message, RejectedMessage, Summary
from memory.models.facts import Bank, Block, Distillation, DistilledFact, Fact, FactType, Mention, Retirement
from memory.models.recall import Embedding, Indexing, RecallIndex, RecallLog

__all__ = [
    "Bank",
    "Block",
    "Contribution",
    "Conversation",
    "Distillation",
    "DistilledFact",
    "Embedding",
    "Fact",
    "FactType",
    "ForgottenMessage",
    "Indexing",
    "Mention",
    "Message",
    "RecallIndex",
    "RecallLog",
    "RejectedMessage",
    "Retirement",
    "Summary",
]
