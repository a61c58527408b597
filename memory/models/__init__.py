from memory.models.chats import Contribution, Conversation, ForgottenMessage, Message, RejectedMessage, Summary
from memory.models.facts import Block, Distillation, DistilledFact, Entity, Fact, FactType, Memory, Mention, Retirement
from memory.models.recall import Embedding, Indexing, RecallIndex, RecallLog

__all__ = [
    "Block",
    "Contribution",
    "Conversation",
    "Distillation",
    "DistilledFact",
    "Embedding",
    "Entity",
    "Fact",
    "FactType",
    "ForgottenMessage",
    "Indexing",
    "Memory",
    "Mention",
    "Message",
    "RecallIndex",
    "RecallLog",
    "RejectedMessage",
    "Retirement",
    "Summary",
]
