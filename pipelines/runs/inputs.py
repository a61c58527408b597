"""Checks what a person gives a run: its inputs, token budget and time limit."""

import json
from collections.abc import Mapping
from datetime import timedelta
from typing import Any

from django.conf import settings

from memory.errors import InvalidInput, TooLarge
from memory.text import storable_json

MAX_INPUT_DEPTH = 32
DEFAULT_DEADLINE_SECONDS = 6 * 3600
MAX_DEADLINE_SECONDS = 366 * 24 * 3600
MAX_TOKENS = 10**15


def clean_inputs(inputs: Mapping[str, Any]) -> dict[str, Any]:
    if not isinstance(inputs, Mapping):
        raise InvalidInput("The inputs must be a JSON object of names and values.")
    if is_deeper(inputs, MAX_INPUT_DEPTH):
        raise TooLarge(f"The inputs are nested more than {MAX_INPUT_DEPTH} levels deep.")
    cleaned = storable_json(dict(inputs))
    try:
        size = len(json.dumps(cleaned, ensure_ascii=False))
    except TypeError as error:
        raise InvalidInput(f"The inputs must be JSON values: {error}.") from None
    if size > (limit := settings.CREWKEEP_MAX_INPUT_CHARS):
        raise TooLarge(f"The inputs have {size:,} characters, and CREWKEEP_MAX_INPUT_CHARS allows {limit:,}.")
    return cleaned


def is_deeper(value: Any, levels: int) -> bool:
    if not isinstance(value, Mapping | list | tuple):
        return False
    items = value.values() if isinstance(value, Mapping) else value
    return levels == 0 or any(is_deeper(item, levels - 1) for item in items)


def clean_budget(tokens: int | None) -> int | None:
    tokens = settings.CREWKEEP_RUN_MAX_TOKENS if tokens is None else tokens
    if not (isinstance(tokens, int) and 0 <= tokens <= MAX_TOKENS):
        raise InvalidInput("A token budget is a whole number of tokens, or 0 for no limit.")
    return tokens or None


def clean_time_limit(seconds: float | None) -> timedelta | None:
    choices = (seconds, settings.CREWKEEP_RUN_DEADLINE_SECONDS, DEFAULT_DEADLINE_SECONDS)
    seconds = next(choice for choice in choices if choice is not None)
    if not (isinstance(seconds, int | float) and 0 <= seconds <= MAX_DEADLINE_SECONDS):
        raise InvalidInput("A deadline is a number of seconds, up to a year, or 0 for no limit.")
    return timedelta(seconds=seconds) or None
