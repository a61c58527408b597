"""Keeps API keys out of what is stored and logged. Servers echo them in errors, and tools put them in URLs."""

import os
import re
from collections.abc import Mapping
from typing import Any

from django.conf import settings

from memory.text import storable, storable_json

MASK = "[API key]"
SECRET_NAME = re.compile(r"(KEY|TOKEN|SECRET|PASSWORD)$", re.IGNORECASE)

# The keys that crews hold in their own code, learnt as their models are called.
learnt: set[str] = set()


def protect(key: object) -> None:
    if isinstance(key, str):
        # A key read from a file ends in a line break. HTTP clients refuse it, and quote the key with the break escaped.
        learnt.add(key.strip())


def protect_environment() -> None:
    for name in os.environ:
        if name.endswith("API_KEY"):
            protect(os.environ[name])


def protect_secrets(variables: Mapping[str, str]) -> None:
    """For a project's `.env`, where keys go by many names."""
    for name, value in variables.items():
        if SECRET_NAME.search(name):
            protect(value)


def known_keys() -> list[str]:
    """Longest first, because one may contain another."""
    return sorted(filter(is_secret, {settings.CREWKEEP_LLM_API_KEY, *learnt.copy()}), key=len, reverse=True)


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
