"""Issues, checks and revokes API tokens."""

import hashlib
import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.db.models import QuerySet
from django.utils import timezone

from memory.errors import InvalidInput
from project.models import Token

PREFIX_LENGTH = 11
MAX_NAME_LENGTH = 100


def issue_token(
    *, user: User, service: bool = False, for_staff: bool = False, name: str = "", by: User | None = None
) -> str:
    """Return the secret. It cannot be shown again."""
    if len(name) > MAX_NAME_LENGTH or not name.isprintable():
        raise InvalidInput(f"A token's name can have up to {MAX_NAME_LENGTH} printable characters.")
    if for_staff and not service:
        raise InvalidInput("Only a service token acts for others. Make it one, or do not let it act for staff.")
    secret = f"ck_{secrets.token_hex(24)}"
    Token.objects.create(
        user=user,
        name=name,
        issued_by=by,
        is_service=service,
        acts_for_staff=for_staff,
        prefix=secret[:PREFIX_LENGTH],
        digest=digest(secret),
    )
    return secret


def authenticate(secret: str) -> Token | None:
    tokens = Token.objects.filter(digest=digest(secret), revoked_at=None, user__is_active=True)
    token, now = tokens.select_related("user").first(), timezone.now()
    # To the minute, so that reading through the API is not a write each time.
    if token and (token.last_used_at is None or now - token.last_used_at > timedelta(minutes=1)):
        tokens.update(last_used_at=now)
    return token


def revoke_tokens(tokens: QuerySet[Token]) -> int:
    return tokens.filter(revoked_at=None).update(revoked_at=timezone.now())


def digest(secret: str) -> str:
    # The secret is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
