"""The configured chat model, as CrewAI takes it."""

from functools import lru_cache
from typing import Any, Self

import openai.resources.chat  # noqa: F401 (otherwise each forked worker imports it during its first call)
from crewai.llms.base_llm import BaseLLM
from crewai.llms.providers.openai.completion import OpenAICompletion
from crewai.utilities.message_utils import message_content_text
from django.conf import settings
from openai import OpenAI
from pydantic import model_validator

from memory.text import estimate_tokens
from pipelines.execution import current
from pipelines.llm import chat
from pipelines.llm.retries import ModelUnavailable

# CrewAI assumes 8,192 for a model that it does not know, and summarises any longer prompt.
CONTEXT_TOKENS_ELSEWHERE = 32_768


class ConfiguredModel(OpenAICompletion):
    # The model that the crew named, where there was no key for it.
    stands_in_for: str = ""

    @model_validator(mode="after")
    def _init_clients(self) -> Self:
        # A new client loads the certificate store, which costs more than a whole task.
        self._client = shared_client(self.base_url, self.api_key, self.timeout)
        return self

    def get_input_tokens_count(self, messages: Any, tools: Any = None, response_model: Any = None) -> int:
        """CrewAI's own guess, a token for four characters, is far too low for Chinese."""
        texts = [messages] if isinstance(messages, str) else map(message_content_text, messages)
        return sum(map(estimate_tokens, texts))


class MissingModel(BaseLLM):
    """Lets a crew be built and registered before a chat model is set."""

    model: str = "none"
    reason: str

    def call(self, *args: Any, **kwargs: Any) -> Any:
        raise current().journal.scope.stop(ModelUnavailable(self.reason))


@lru_cache(maxsize=4)
def shared_client(url: str, key: str, timeout: float) -> OpenAI:
    return OpenAI(base_url=url, api_key=key, timeout=timeout, max_retries=0)


def configured_model(*, like: BaseLLM | None = None) -> BaseLLM:
    """`like` is a model that the crew named without a key. Its temperature and length limit carry over."""
    try:
        endpoint = chat.endpoint()
    except ModelUnavailable as error:
        named = f"There is no OPENAI_API_KEY for the model {like.model}. " if like else ""
        return MissingModel(model="none", reason=f"{named}{error}")
    on_openai = endpoint.url == chat.OPENAI_URL
    model = like.model if like and on_openai else endpoint.model
    return ConfiguredModel(
        model=model,
        stands_in_for=like.model if like and like.model != model else "",
        provider="openai",
        custom_openai=not on_openai,
        base_url=endpoint.url,
        api_key=endpoint.key,
        timeout=settings.CREWKEEP_LLM_TIMEOUT_SECONDS,
        max_retries=0,
        context_window_size=settings.CREWKEEP_LLM_CONTEXT_TOKENS or (None if on_openai else CONTEXT_TOKENS_ELSEWHERE),
        **(like.model_dump(include={"temperature", "max_tokens"}) if like else {}),
    )


def lacks_openai_key(llm: BaseLLM) -> bool:
    """True of the model in a project fresh from `crewai create`, on a machine that has only its own server."""
    return type(llm) is OpenAICompletion and not (llm.api_key or llm.base_url or llm.api_base)
