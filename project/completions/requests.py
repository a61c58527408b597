"""What is read of a chat request. Options that only tune a model are ignored."""

import json
from typing import Any, Literal

from pydantic import Field

from memory.errors import InvalidInput
from memory.text import storable
from pipelines.runs.resent import Turn
from project.api.shapes import FailsFast


class Part(FailsFast):
    type: str
    text: str = ""


class ChatMessage(FailsFast):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[Part] | None = None

    @property
    def text(self) -> str:
        parts = [part.text for part in self.content] if isinstance(self.content, list) else [self.content or ""]
        return storable("\n".join(parts)).strip()


class StreamOptions(FailsFast):
    include_usage: bool | None = None


class Format(FailsFast):
    # An answer is prose. A caller who needs JSON is told so, and not handed something else.
    type: Literal["text"]


class ChatRequest(FailsFast):
    model: str
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    response_format: Format | None = None
    tool_choice: Literal["none", "auto"] | None = None

    @property
    def talk(self) -> list[ChatMessage]:
        """A client's system prompt and tools have no say in an answer."""
        return [message for message in self.messages if message.role in ("user", "assistant")]

    @property
    def question(self) -> str:
        talk = self.talk
        if not talk or talk[-1].role != "user":
            raise InvalidInput("The last message must be the user's question.")
        if isinstance(talk[-1].content, list) and any(part.type != "text" for part in talk[-1].content):
            raise InvalidInput("The policy assistant reads only text. Send the question without pictures or files.")
        return talk[-1].text

    @property
    def earlier(self) -> list[Turn]:
        return [Turn(message.role, message.text) for message in self.talk[:-1] if message.text]


def parse(body: bytes) -> ChatRequest:
    try:
        given: Any = json.loads(body)
    except (ValueError, RecursionError):
        raise InvalidInput("The body is not JSON.") from None
    return ChatRequest.model_validate(given)
