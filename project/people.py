"""Gives a person a login and an e-mail address."""

from django.contrib.auth.models import User
from django.contrib.auth.password_validation import validate_password
from django.core.exceptions import ValidationError
from django.core.validators import validate_email
from django.db import transaction

from memory.errors import InvalidInput
from memory.users import get_user

ROLES = ("member", "staff", "superuser")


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
