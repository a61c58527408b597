"""The configured chat model, for single calls outside a crew. It speaks OpenAI's protocol."""

import os
import time
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cache

import httpx
from django.conf import settings

from pipelines.llm.keys import protect, redact
from pipelines.llm.retries import ModelUnavailable, with_retries

OPENAI_URL = "https://api.openai.com/v1"
NOT_CONFIGURED = (
    "No chat model is set. Set CREWKEEP_LLM_MODEL, with CREWKEEP_LLM_BASE_URL for a server other than OpenAI's."
)


@dataclass(frozen=True)
class Endpoint:
    model: str
    url: str
    key: str = field(repr=False)


def is_configured() -> bool:
    return bool(settings.CREWKEEP_LLM_MODEL)


def endpoint() -> Endpoint:
    if not is_configured():
        raise ModelUnavailable(NOT_CONFIGURED)
    model, url, key = settings.CREWKEEP_LLM_MODEL, settings.CREWKEEP_LLM_BASE_URL, settings.CREWKEEP_LLM_API_KEY
    if url:
        # OpenAI's key is never sent to another server. Clients insist on some key, and local servers take any.
        return Endpoint(model, url.rstrip("/"), sendable(key) or "none")
    if not (key := key or os.environ.get("OPENAI_API_KEY", "").strip()):
        raise ModelUnavailable(
            f"The model {model} has no server. Set CREWKEEP_LLM_BASE_URL, or CREWKEEP_LLM_API_KEY to use OpenAI."
        )
    protect(key)
    return Endpoint(model.removeprefix("openai/"), OPENAI_URL, sendable(key))


def sendable(key: str) -> str:
    if not (key.isascii() and key.isprintable()):
        raise ModelUnavailable("The API key has a character that HTTP cannot carry. Copy CREWKEEP_LLM_API_KEY again.")
    return key


def complete(messages: Sequence[Mapping[str, str]]) -> str:
    """The model's reply to messages with a role and a content. Raises ModelUnavailable."""
    target = endpoint()
    response = with_retries(
        lambda: post(target, messages), model=target.model, wait=lambda seconds, _: time.sleep(seconds)
    )
    try:
        return redact(response.json()["choices"][0]["message"]["content"] or "")
    except (ValueError, LookupError, TypeError):
        raise ModelUnavailable(
            f"The server of the model {target.model} did not send a chat completion. Check CREWKEEP_LLM_BASE_URL."
        ) from None


def post(target: Endpoint, messages: Sequence[Mapping[str, str]]) -> httpx.Response:
    response = client().post(
        f"{target.url}/chat/completions",
        json={"model": target.model, "messages": list(messages)},
        headers={"Authorization": f"Bearer {target.key}"},
        timeout=settings.CREWKEEP_LLM_TIMEOUT_SECONDS,
    )
    if not response.is_success:
        raise httpx.HTTPStatusError(response.text, request=response.request, response=response)
    return response


@cache
def client() -> httpx.Client:
    return httpx.Client()
