"""The configured chat model, as CrewAI takes it."""

from typing import Any, Self

import openai.resources.chat  # noqa: F401 (otherwise each forked worker imports it during its first call)
from crewai.llms.base_llm import BaseLLM
from crewai.llms.providers.openai.completion import OpenAICompletion
from crewai.utilities.message_utils import message_content_text
from django.conf import settings
from pydantic import model_validator

from memory.text import estimate_tokens
from pipelines.execution import current
from pipelines.llm import chat
from pipelines.llm.client import OPENAI_URL, Endpoint, client_for, endpoint
from pipelines.llm.retries import ModelUnavailable

# No server has a smaller context, so a prompt this short is sent without asking for the size.
SURELY_FITS_TOKENS = 1500


class ConfiguredModel(OpenAICompletion):
    # The model that the crew named, where there was no key for it.
    stands_in_for: str = ""

    @model_validator(mode="after")
    def _init_clients(self) -> Self:
        self._client = client_for(Endpoint(self.model, self.base_url or "", self.api_key or ""))
        return self

    def get_context_window_size(self) -> int:
        """CrewAI knows OpenAI's models, and would assume 8,192 for any other."""
        if self.base_url == OPENAI_URL and not settings.CREWKEEP_LLM_CONTEXT_TOKENS:
            return super().get_context_window_size()
        return chat.prompt_room()

    def is_context_window_overflowing_threshold(self, messages: Any, *args: Any, **kwargs: Any) -> bool:
        if self.get_input_tokens_count(messages) <= SURELY_FITS_TOKENS and not settings.CREWKEEP_LLM_CONTEXT_TOKENS:
            return False
        return super().is_context_window_overflowing_threshold(messages, *args, **kwargs)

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


def configured_model(*, like: BaseLLM | None = None) -> BaseLLM:
    """`like` is a model that the crew named without a key. Its temperature and length limit carry over."""
    try:
        target = endpoint()
    except ModelUnavailable as error:
        named = f"There is no OPENAI_API_KEY for the model {like.model}. " if like else ""
        return MissingModel(model="none", reason=f"{named}{error}")
    on_openai = target.url == OPENAI_URL
    model = like.model if like and on_openai else target.model
    return ConfiguredModel(
        model=model,
        stands_in_for=like.model if like and like.model != model else "",
        provider="openai",
        custom_openai=not on_openai,
        base_url=target.url,
        api_key=target.key,
        timeout=settings.CREWKEEP_LLM_TIMEOUT_SECONDS,
        max_retries=0,
        **(like.model_dump(include={"temperature", "max_tokens"}) if like else {}),
    )


def lacks_openai_key(llm: BaseLLM) -> bool:
    """True of the model in a project fresh from `crewai create`, on a machine that has only its own server."""
    return type(llm) is OpenAICompletion and not (llm.api_key or llm.base_url or llm.api_base)
