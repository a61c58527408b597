from django.contrib.auth.models import User
from django.db.models import Case, Exists, OuterRef, Q, QuerySet, Subquery, TextField, Value, When
from django.db.models.functions import Coalesce, Left
from django.utils.translation import gettext as _

from memory.models import Conversation, Message
from pipelines.reminders.delivery import SESSION
from pipelines.reminders.scheduling import unread_reminders

TITLE_LENGTH = 120


def titled_conversations(*, user: User) -> QuerySet[Conversation]:
    """The latest first. A `title` is the first thing said, or once that has been archived, the summary."""
    said = Message.objects.shown().oldest_first().filter(conversation=OuterRef("pk")).exclude(role=Message.Role.SYSTEM)
    opening = Left(Coalesce(Subquery(said.values("content")[:1]), "summary__text"), TITLE_LENGTH)
    title = Case(When(Q(session=SESSION), then=Value(_("Reminders"))), default=opening, output_field=TextField())
    has_unread = Exists(unread_reminders(user=user).filter(conversation=OuterRef("pk")))
    return user.conversations.annotate(title=title, has_unread=has_unread).order_by("-active_at", "-pk")
