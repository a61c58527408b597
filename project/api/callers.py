"""Who is calling, and for whom."""

from django.contrib.auth.models import User
from django.http import HttpRequest
from ninja.errors import HttpError
from ninja.security import HttpBearer, SessionAuth

from memory.users import clean_name, get_user
from project.accounts import authenticate
from project.models import Token
from project.server.rates import count_request
from project.web.guards.logins import address_of


class ApiRequest(HttpRequest):
    # The user whose data the request reaches.
    auth: User
    token: Token


class BearerToken(HttpBearer):
    def authenticate(self, request: HttpRequest, token: str) -> User | None:
        found = authenticate(token.strip())
        if found is None:
            count_request("address", address_of(request))
            return None
        name = clean_name(request.GET.get("user", found.user.username))
        count_request("api", found.user_id, name if found.is_service else "")
        request.token = found  # type: ignore[attr-defined]
        return acting_user(found, name)


class SessionLogin(SessionAuth):
    """The chat page's login. It is for streams alone, because a browser's EventSource can send no header."""

    def authenticate(self, request: HttpRequest, key: str | None) -> User | None:
        if "Authorization" in request.headers or not isinstance(request.user, User):
            return None
        count_request("page", request.user.pk)
        return request.user


def acting_user(token: Token, name: str) -> User:
    if name == token.user.username:
        return token.user
    if not token.is_service:
        raise HttpError(403, "Only a service token can act for another user. Leave out `user`.")
    user = get_user(name)
    if not user.is_active:
        raise HttpError(403, f"The user {name!r} is deactivated.")
    if not token.may_act_for(user):
        raise HttpError(403, f"The user {name!r} is staff, and this token was not issued with --for-staff.")
    if token.acts_for_staff:
        return user
    # A person who was granted something can still use the service, which gains nothing by naming them.
    # Django answers every `has_perm` on this object from this set.
    user._perm_cache = set()  # type: ignore[attr-defined]
    return user


def require(user: User, *permissions: str) -> None:
    missing = [permission for permission in permissions if not user.has_perm(permission)]
    if missing:
        raise HttpError(
            403,
            f"{user.username} lacks {' and '.join(missing)}. An operator grants that in the admin, "
            "and a service token can use it only if it was issued with --for-staff.",
        )
