"""The exchange with the organisation's OpenID Connect provider."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any

from authlib.common.errors import AuthlibBaseError
from authlib.integrations.django_client import OAuth
from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.translation import gettext as _
from requests import RequestException

from memory.errors import Forbidden, Unavailable, first_line

logger = logging.getLogger(__name__)

TIMEOUT_SECONDS = 10


def start(request: HttpRequest, *, callback: str) -> HttpResponse:
    with _provider() as provider:
        return provider.authorize_redirect(request, callback)


def finish(request: HttpRequest) -> dict[str, Any]:
    """What the provider claims about the person it sent back. Authlib checks the state, the nonce and the ID token."""
    with _provider() as provider:
        token = provider.authorize_access_token(request)
        if "userinfo" not in token:
            raise AuthlibBaseError(description="The provider sent no ID token.")
        # Some providers keep the ID token small, and have the other claims here.
        more = provider.userinfo(token=token) if "userinfo_endpoint" in provider.server_metadata else {}
    return {**more, **token["userinfo"]}


@contextmanager
def _provider() -> Iterator[Any]:
    try:
        yield _client(
            settings.CREWKEEP_OIDC_ISSUER, settings.CREWKEEP_OIDC_CLIENT_ID, settings.CREWKEEP_OIDC_CLIENT_SECRET
        )
    except RequestException as error:
        logger.error("The OpenID Connect provider failed: %s", first_line(error))
        raise Unavailable(_("Your organisation's sign-in cannot be reached. Try again in a moment.")) from None
    except AuthlibBaseError as error:
        logger.warning("A sign-in with OpenID Connect was refused: %.300r", str(error))
        raise Forbidden(_("The sign-in was refused or has expired. Try again, or ask your administrator.")) from None


@cache
def _client(issuer: str, client_id: str, secret: str) -> Any:
    """Kept, with the provider's description and keys."""
    return OAuth().register(
        "directory",
        client_id=client_id,
        client_secret=secret or None,
        server_metadata_url=f"{issuer.rstrip('/')}/.well-known/openid-configuration",
        client_kwargs={
            "scope": " ".join(dict.fromkeys(["openid", *settings.CREWKEEP_OIDC_SCOPES])),
            "code_challenge_method": "S256",
            "default_timeout": TIMEOUT_SECONDS,
        },
    )
