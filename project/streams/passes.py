"""The token or login on which a stream was opened. The stream lasts only as long as that does."""

import asyncio
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import Any

from django.contrib.auth.models import User
from django.contrib.sessions.models import Session
from django.http import HttpRequest
from django.utils import timezone

from project.models import Token
from project.server.watching import Watcher

LAPSED = "The token was revoked, or the login has ended."


def valid_tokens(keys: Sequence[tuple[int, int]]) -> dict[tuple[int, int], bool]:
    """A key has the token and the user for whom it acts."""
    tokens = Token.objects.filter(pk__in={token for token, _ in keys}, revoked_at=None, user__is_active=True)
    users = User.objects.filter(pk__in={user for _, user in keys}, is_active=True)
    token_ids, user_ids = set(tokens.values_list("pk", flat=True)), set(users.values_list("pk", flat=True))
    return {(token, user): True for token, user in keys if token in token_ids and user in user_ids}


def valid_logins(keys: Sequence[tuple[str, int, str]]) -> dict[tuple[str, int, str], bool]:
    """A key has the session, its user and their password's hash, since a new password ends other logins."""
    sessions = Session.objects.filter(pk__in={key[0] for key in keys}, expire_date__gt=timezone.now())
    users = User.objects.filter(pk__in={key[1] for key in keys}, is_active=True)
    open_sessions, accounts = set(sessions.values_list("pk", flat=True)), set(users.values_list("pk", "password"))
    return {key: True for key in keys if key[0] in open_sessions and key[1:] in accounts}


tokens = Watcher(valid_tokens, seconds=1)
logins = Watcher(valid_logins, seconds=1)


@dataclass(frozen=True)
class Pass:
    watcher: Watcher[Any]
    key: Hashable

    def is_valid(self) -> bool:
        return self.key in self.watcher.look([self.key])

    def lapse(self) -> asyncio.Future[None]:
        return self.watcher.change(self.key, seen=True)


def pass_of(request: HttpRequest, user: User) -> Pass:
    if token := getattr(request, "token", None):
        return Pass(tokens, (token.pk, user.pk))
    return Pass(logins, (request.session.session_key, user.pk, user.password))
