from memory.models.chats import Conversation, Message, RejectedMessage, Summary

__all__ = ["Conversation", "Message", "RejectedMessage", "Summary"]
