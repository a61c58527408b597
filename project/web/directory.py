"""Accounts and groups that follow what the organisation's directory claims about a person at each sign-in."""

import logging
from collections.abc import Mapping
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.db import transaction
from django.utils.translation import gettext as _

from memory.errors import Forbidden, InvalidInput
from memory.knowledge.access import get_group
from memory.users import DEFAULT_USER, DEMO_USER, clean_name, get_user
from project.web.models import Identity

logger = logging.getLogger(__name__)

Claims = Mapping[str, Any]


@transaction.atomic
def account_for(claims: Claims) -> User:
    known = Identity.objects.filter(issuer=claims["iss"], subject=claims["sub"]).first()
    identity = known or Identity.objects.create(issuer=claims["iss"], subject=claims["sub"], user=_first_user(claims))
    user = identity.user
    if not user.is_active:
        raise Forbidden(_("Your account here is switched off. Ask your administrator."))
    user.first_name = _text(claims, "given_name")[:150] or user.first_name
    user.last_name = _text(claims, "family_name")[:150] or user.last_name
    if claims.get("email_verified") is not False:
        user.email = _text(claims, "email")[:254] or user.email
    user.save(update_fields=["first_name", "last_name", "email"])
    _follow_groups(identity, _groups(claims))
    return user


def _first_user(claims: Claims) -> User:
    """A new account, or the one of that name if it is surely this person's."""
    try:
        name = clean_name(_text(claims, settings.CREWKEEP_OIDC_NAME_CLAIM))
    except InvalidInput:
        logger.error("No name is in CREWKEEP_OIDC_NAME_CLAIM. The provider sent these claims: %s", sorted(claims))
        raise Forbidden(_("Your organisation's sign-in gave no name for you. Ask your administrator.")) from None
    existing = User.objects.filter(username=name).first()
    if name in (DEFAULT_USER, DEMO_USER) or (existing and not _is_theirs(existing, claims)):
        message = _(
            "There is already an account named %(name)s. Ask your administrator to give it your e-mail address."
        )
        raise Forbidden(message % {"name": name})
    return existing or get_user(name)


def _is_theirs(user: User, claims: Claims) -> bool:
    if user.identities.filter(issuer=claims["iss"]).exists():
        return False
    has_address = bool(user.email) and user.email.casefold() == _text(claims, "email").casefold()
    return settings.CREWKEEP_OIDC_TRUST_NAMES or (has_address and claims.get("email_verified") is True)


def _groups(claims: Claims) -> set[Group]:
    """A missing claim is no groups, which is how several providers say so."""
    named = _claim(claims, settings.CREWKEEP_OIDC_GROUPS_CLAIM)
    groups = set()
    for name in named if isinstance(named, list) else [named]:
        try:
            if isinstance(name, str):
                groups.add(get_group(name))
        except InvalidInput as error:
            logger.warning("A group of the directory was left out: %s", error)
    return groups


def _follow_groups(identity: Identity, groups: set[Group]) -> None:
    user = identity.user
    # Those of an earlier provider too, which will never be asked again.
    user.groups.remove(*set(Group.objects.filter(identities__user=user)) - groups)
    user.groups.add(*groups)
    Identity.groups.through.objects.filter(identity__user=user).delete()
    identity.groups.add(*groups)


def must_sign_in(user: User) -> bool:
    """A password would let a person keep what the directory has taken away. A superuser's is the way in without it."""
    return bool(settings.CREWKEEP_OIDC_ISSUER) and not user.is_superuser and user.identities.exists()


def _text(claims: Claims, name: str) -> str:
    value = _claim(claims, name)
    return value.strip() if isinstance(value, str) and value.isprintable() else ""


def _claim(claims: Claims, name: str) -> Any:
    """A name with dots, such as realm_access.roles, may be a path. It may also be a URL, which is tried first."""
    outer, _dot, rest = name.partition(".")
    if name not in claims and isinstance(claims.get(outer), Mapping):
        return _claim(claims[outer], rest)
    return claims.get(name)
