from django.contrib.auth.models import User
from django.db.models import OuterRef, QuerySet, Subquery
from django.db.models.functions import Coalesce, Left

from memory.models import Conversation, Message

TITLE_LENGTH = 120


def titled_conversations(*, user: User) -> QuerySet[Conversation]:
    """The latest first. A `title` is the first thing said, or once that has been archived, the summary."""
    said = Message.objects.shown().oldest_first().filter(conversation=OuterRef("pk")).exclude(role=Message.Role.SYSTEM)
    opening = Coalesce(Subquery(said.values("content")[:1]), "summary__text")
    return user.conversations.annotate(title=Left(opening, TITLE_LENGTH)).order_by("-active_at", "-pk")
