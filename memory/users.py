"""People. A person is a Django user, created on first use without a password."""

import hashlib
from enum import Enum
from typing import Final

from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User

from memory.errors import InvalidInput, NotFound

# Commands act for this user when no --user is given.
DEFAULT_USER = "local"
# Asks the demo's questions.
DEMO_USER = "demo"
MAX_NAME_LENGTH = 150


class Operator(Enum):
    """Whoever runs commands on the server, and so may read everything. No missing user can be mistaken for it."""

    OPERATOR = "operator"


OPERATOR: Final = Operator.OPERATOR
Reader = User | Operator


def get_user(name: str) -> User:
    user, _ = User.objects.get_or_create(username=clean_name(name), defaults={"password": lambda: make_password(None)})
    return user


def find_user(name: str) -> User:
    try:
        return User.objects.get(username=clean_name(name))
    except User.DoesNotExist:
        raise NotFound(f"There is no user named {name!r}. Check the spelling.") from None


def clean_name(name: str) -> str:
    # The login form normalises in the same way, so one name is one person everywhere.
    name = User.normalize_username(name).strip()
    if not (0 < len(name) <= MAX_NAME_LENGTH and name.isprintable()):
        raise InvalidInput(f"A user's name must have 1 to {MAX_NAME_LENGTH} printable characters.")
    return name


def owner_of(username: str) -> str:
    """Stands for a name in storage keys, which end up in access logs and must be ASCII."""
    return hashlib.sha256(username.encode()).hexdigest()[:32]
