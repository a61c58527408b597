"""System checks that explain a wrong setting. Every command runs them first."""

import os
import re
from collections.abc import Iterator
from difflib import get_close_matches
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core import checks

from memory.errors import InvalidInput
from memory.search.embedder_setting import chosen_embedder
from project.settings.environment import env

URL_SCHEMES = {
    "CREWKEEP_REDIS_URL": ("redis", "rediss"),
    "CREWKEEP_CHROMA_URL": ("http", "https"),
    "CREWKEEP_S3_ENDPOINT_URL": ("http", "https"),
    "CREWKEEP_LLM_BASE_URL": ("http", "https"),
    "CREWKEEP_EMBEDDER_BASE_URL": ("http", "https"),
    "CREWKEEP_ALERT_WEBHOOK_URL": ("http", "https"),
    "CREWKEEP_PUBLIC_URL": ("http", "https"),
}
CHOICES = {
    "CREWKEEP_S3_ADDRESSING_STYLE": ("auto", "path", "virtual"),
    "CREWKEEP_S3_ENCRYPTION": ("AES256", "aws:kms"),
}
NEEDS = {
    "CREWKEEP_S3_ENDPOINT_URL": "CREWKEEP_S3_BUCKET",
    "CREWKEEP_S3_KMS_KEY_ID": "CREWKEEP_S3_ENCRYPTION",
    "CREWKEEP_S3_VACUUM": "CREWKEEP_S3_BUCKET",
    "CREWKEEP_ALERT_EMAILS": "CREWKEEP_EMAIL_URL",
}

SAFE_ISSUER = re.compile(r"https://\S+|http://(localhost|127\.0\.0\.1|\[::1])(:\d+)?(/\S*)?")


@checks.register("crewkeep")
def check_settings(**kwargs: Any) -> list[checks.CheckMessage]:
    return [*_wrong_values(), *_missing_partners(), *_misspelt_names()]


@checks.register("crewkeep")
def check_proxy(**kwargs: Any) -> list[checks.CheckMessage]:
    if not settings.CREWKEEP_HTTPS or settings.CREWKEEP_TRUSTED_PROXY:
        return []
    return [
        checks.Error(
            "CREWKEEP_HTTPS is set, but CREWKEEP_TRUSTED_PROXY is not, so every request would be redirected for ever.",
            hint="Set it to the IP address of the proxy that serves HTTPS, or to * if nothing else can reach the port.",
            id="crewkeep.E010",
        )
    ]


@checks.register("crewkeep")
def check_directory(**kwargs: Any) -> list[checks.CheckMessage]:
    issuer, client_id = settings.CREWKEEP_OIDC_ISSUER, settings.CREWKEEP_OIDC_CLIENT_ID
    if bool(issuer) != bool(client_id):
        problem = "Sign-in needs both CREWKEEP_OIDC_ISSUER and CREWKEEP_OIDC_CLIENT_ID."
        return [checks.Error(problem, hint="Set both, or neither.", id="crewkeep.E030")]
    if issuer and not SAFE_ISSUER.fullmatch(issuer):
        problem = "CREWKEEP_OIDC_ISSUER must be an https:// address, unless it is on this machine."
        return [checks.Error(problem, hint="Copy the issuer from your provider's settings.", id="crewkeep.E031")]
    return []


@checks.register("crewkeep")
def check_embedder(**kwargs: Any) -> list[checks.CheckMessage]:
    try:
        chosen_embedder()
    except InvalidInput as error:
        return [checks.Error(str(error), id="knowledge.E001")]
    return []


def _wrong_values() -> Iterator[checks.Error]:
    expected = dict(env.wrong)
    for name, schemes in URL_SCHEMES.items():
        url = getattr(settings, name)
        if url and not _is_url(url, schemes):
            expected[name] = f"a URL like {schemes[0]}://HOST:PORT"
    for name, choices in CHOICES.items():
        value = getattr(settings, name)
        if value and value not in choices:
            expected[name] = " or ".join(choices)
    # The value is not repeated, because it may hold a password.
    for name, wanted in expected.items():
        yield checks.Error(f"{name} has a value that cannot be used.", hint=f"Set it to {wanted}.", id="crewkeep.E001")


def _is_url(text: str, schemes: tuple[str, ...]) -> bool:
    try:
        url = urlsplit(text)
        return url.scheme in schemes and bool(url.hostname) and url.port != 0
    except ValueError:
        return False


def _missing_partners() -> Iterator[checks.CheckMessage]:
    for name, partner in NEEDS.items():
        if getattr(settings, name) and not getattr(settings, partner):
            yield checks.Error(f"{name} is set, but {partner} is not.", hint="Set both or neither.", id="crewkeep.E002")
    if settings.CREWKEEP_LLM_BASE_URL and not settings.CREWKEEP_LLM_MODEL:
        yield checks.Warning(
            "CREWKEEP_LLM_BASE_URL is set, but CREWKEEP_LLM_MODEL is not, so no chat model is used.",
            hint="Set CREWKEEP_LLM_MODEL to a model that the server offers.",
            id="crewkeep.W001",
        )


def _misspelt_names() -> Iterator[checks.Warning]:
    unknown = {name for name in os.environ if name.startswith("CREWKEEP_")} - env.known
    for name in sorted(unknown):
        for meant in get_close_matches(name, env.known, n=1, cutoff=0.88):
            yield checks.Warning(f"{name} is not a setting.", hint=f"Did you mean {meant}?", id="crewkeep.W002")
