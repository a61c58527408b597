"""Keeps API keys out of what is stored and logged. Servers echo them in errors, and tools put them in URLs."""

import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from typing import Any

from django.conf import settings

from memory.text import storable, storable_json

MASK = "[API key]"
SECRET_NAME = re.compile(r"((API|ACCESS|PRIVATE|SECRET)_?KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)

# The keys that crews hold in their own code, learnt as their models are called.
learnt: set[str] = set()
project_keys: ContextVar[frozenset[str]] = ContextVar("crewkeep_project_keys", default=frozenset())


def protect(key: object) -> None:
    if isinstance(key, str):
        # A key read from a file ends in a line break. HTTP clients refuse it, and quote the key with the break escaped.
        learnt.add(key.strip())


def protect_environment() -> None:
    for name in os.environ:
        if name.endswith("API_KEY"):
            protect(os.environ[name])


@contextmanager
def protecting(variables: Mapping[str, str]) -> Iterator[None]:
    """Mask the keys of a project's `.env` for its run alone. To another project they are ordinary words."""
    token = project_keys.set(secrets_among(variables))
    try:
        yield
    finally:
        project_keys.reset(token)


def secrets_among(variables: Mapping[str, str]) -> frozenset[str]:
    # A name such as PARTITION_KEY is no secret, and its value has seldom a digit.
    return frozenset(
        value.strip()
        for name, value in variables.items()
        if SECRET_NAME.search(name) or (name.upper().endswith("KEY") and any(map(str.isdigit, value)))
    )


def known_keys() -> list[str]:
    """Longest first, because one may contain another."""
    return sorted(
        filter(is_secret, {settings.CREWKEEP_LLM_API_KEY, *learnt.copy(), *project_keys.get()}), key=len, reverse=True
    )


def is_secret(key: str) -> bool:
    # Local servers take any word as a key, and masking "ollama" or "anything" would garble answers.
    return len(key) >= (20 if key.isalpha() else 8)


def redact(text: str) -> str:
    return mask(storable(text), known_keys())


def redact_json(value: Any) -> Any:
    return mask(storable_json(value), known_keys())


def mask(value: Any, keys: list[str]) -> Any:
    match value:
        case str():
            for key in keys:
                value = value.replace(key, MASK)
        case dict():
            return {mask(name, keys): mask(item, keys) for name, item in value.items()}
        case list():
            return [mask(item, keys) for item in value]
    return value
