"""Forgetting, as programs call it. It reaches runs, files and the archive, so `archive.forgetting` does the work."""

from collections.abc import Sequence
from dataclasses import dataclass
from uuid import UUID

from django.conf import settings
from django.contrib.auth.models import User
from django.utils.module_loading import import_string


@dataclass(frozen=True, kw_only=True)
class Choice:
    """Whose memory, and what of it to forget: exactly one of ids, a scope, an age, sessions and files."""

    user: User | None = None
    team: str = ""
    ids: Sequence[UUID | str] = ()
    scope: str | None = None
    older_than_days: float | None = None
    # Several are one choice, because what goes with them all can be more than what goes with each.
    session: str | list[str] | None = None
    file: int | str | list[int] | None = None
    keep_messages: bool = False
    conversations: bool = False
    delete_withheld: bool = False


@dataclass(frozen=True)
class ForgottenItem:
    # One of fact, conversation, message, answer, trace, summary, note, file, reminder, input, output, journal and run.
    kind: str
    id: str
    # Only a dry run gives the text, so that no log of a real one holds what was forgotten.
    text: str = ""
    # The run that it belongs to, if any.
    run: UUID | None = None


@dataclass(frozen=True)
class Forgotten:
    facts: int
    messages: int
    # Those that were chosen. Others that covered a forgotten message are listed as removed, and made again.
    summaries: int
    dry_run: bool = False
    removed: Sequence[ForgottenItem] = ()
    # What a model wrote after seeing a forgotten thing, without repeating it. Its owner can read it, and no model can.
    withheld: Sequence[ForgottenItem] = ()


def forget(
    *,
    user: User | None = None,
    team: str = "",
    id: UUID | str | None = None,
    scope: str | None = None,
    older_than_days: float | None = None,
    session: str | None = None,
    keep_messages: bool = False,
    conversations: bool = False,
    delete_withheld: bool = False,
    dry_run: bool = False,
) -> Forgotten:
    """Forget a fact, message or summary by the id that recall gave it, the facts of a scope or an age, or a session.

    `keep_messages` deletes no message. `conversations` adds every message of that age. `delete_withheld` also deletes
    what would only be kept from models.
    """
    choice = Choice(
        user=user,
        team=team,
        ids=() if id is None else (id,),
        scope=scope,
        older_than_days=older_than_days,
        session=session,
        keep_messages=keep_messages,
        conversations=conversations,
        delete_withheld=delete_withheld,
    )
    return import_string(settings.FORGET_FUNCTION)(choice, dry_run=dry_run)
