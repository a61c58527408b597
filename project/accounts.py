"""People's accounts and their API tokens."""

import hashlib
import secrets
from datetime import timedelta

from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction
from django.db.models import QuerySet
from django.utils import timezone

from memory.errors import InvalidInput
from memory.users import get_user
from project.models import Token

ROLES = ("member", "staff", "superuser")

PREFIX_LENGTH = 11
MAX_NAME_LENGTH = 100


@transaction.atomic
def set_up_person(*, name: str, email: str | None = None, password: str | None = None, role: str | None = None) -> User:
    """Change only what is given. The user is created if need be."""
    user = get_user(name)
    try:
        if email:
            validate_email(email)
        if password is not None:
            validate_password(password, user)
    except ValidationError as error:
        raise InvalidInput(" ".join(error.messages)) from None
    if email is not None:
        user.email = email
    if password is not None:
        user.set_password(password)
    if role is not None:
        user.is_staff, user.is_superuser = role != "member", role == "superuser"
    user.save()
    return user


def role_of(user: User) -> str:
    return "superuser" if user.is_superuser else "staff" if user.is_staff else "member"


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
        digest=_digest(secret),
    )
    return secret


def authenticate(secret: str) -> Token | None:
    tokens = Token.objects.filter(digest=_digest(secret), revoked_at=None, user__is_active=True)
    token, now = tokens.select_related("user").first(), timezone.now()
    # To the minute, so that reading through the API is not a write each time.
    if token and (token.last_used_at is None or now - token.last_used_at > timedelta(minutes=1)):
        tokens.update(last_used_at=now)
    return token


def revoke_tokens(tokens: QuerySet[Token]) -> int:
    return tokens.filter(revoked_at=None).update(revoked_at=timezone.now())


def _digest(secret: str) -> str:
    # The secret is 192 random bits, so a slow hash would add nothing.
    return hashlib.sha256(secret.encode(errors="replace")).hexdigest()
