"""The policy assistant behind OpenAI's chat completions API.

A request becomes a question like any other. Its run is then followed as a stream is, and the answer is written in
OpenAI's forms: as one completion, or as chunks.
"""

import json
from collections.abc import AsyncIterator, Callable
from functools import wraps
from typing import Any, Literal

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.urls import path
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods
from ninja.errors import HttpError
from pydantic import Field, ValidationError

from memory.errors import InvalidInput
from memory.jobs.job import Status
from memory.text import storable
from pipelines.assistant.answers import Exchange
from pipelines.assistant.models import Answer
from pipelines.assistant.questions import ask
from pipelines.assistant.wording import wording_for
from pipelines.models import Run, Update
from pipelines.runs.crews import ASSISTANT
from pipelines.runs.resent import ResentTurn, recognise
from project.api.callers import ApiRequest, BearerToken
from project.api.shapes import FailsFast
from project.api.waiting import json_response
from project.server.rates import count_run
from project.server.refusals import openai_error, openai_refusal
from project.server.waiting import Held
from project.streams import SIGN_OF_LIFE, Ending, Follower, StreamRefused, credential_of, event, event_stream

DONE = "data: [DONE]\n\n"

View = Callable[..., HttpResponseBase]

MODEL = {"id": ASSISTANT, "object": "model", "created": 0, "owned_by": "crewkeep"}


class ContentPart(FailsFast):
    type: str
    text: str = ""


class ChatMessage(FailsFast):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: str | list[ContentPart] | None = None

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
    """What is read of a request. Options that only tune a model are ignored."""

    model: str
    messages: list[ChatMessage] = Field(min_length=1)
    stream: bool | None = None
    stream_options: StreamOptions | None = None
    n: Literal[1] | None = None
    response_format: Format | None = None
    tool_choice: Literal["none", "auto"] | None = None

    @property
    def dialogue(self) -> list[ChatMessage]:
        """A client's system prompt and tools have no say in an answer."""
        return [message for message in self.messages if message.role in ("user", "assistant")]

    @property
    def question(self) -> str:
        dialogue = self.dialogue
        if not dialogue or dialogue[-1].role != "user":
            raise InvalidInput("The last message must be the user's question.")
        last = dialogue[-1]
        if isinstance(last.content, list) and any(part.type != "text" for part in last.content):
            raise InvalidInput("The policy assistant reads only text. Send the question without pictures or files.")
        return last.text

    @property
    def earlier(self) -> list[ResentTurn]:
        return [ResentTurn(message.role, message.text) for message in self.dialogue[:-1] if message.text]


def endpoint(method: str) -> Callable[[View], View]:
    """A view for the API's tokens, under the API's limits."""

    def decorate(view: View) -> View:
        @wraps(view)
        def authenticated(request: ApiRequest, **arguments: Any) -> HttpResponseBase:
            try:
                user = BearerToken()(request)
            except HttpError as error:
                return openai_refusal(error.status_code, error.message)
            if user is None:
                response = openai_refusal(401, "Use a valid token from `crewkeep token` as the API key.")
                response["WWW-Authenticate"] = "Bearer"
                return response
            request.auth = user
            return view(request, **arguments)

        return csrf_exempt(require_http_methods([method])(authenticated))

    return decorate


@endpoint("GET")
def list_models(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"object": "list", "data": [MODEL]})


@endpoint("GET")
def get_model(request: HttpRequest, name: str) -> HttpResponse:
    return JsonResponse(MODEL) if name == ASSISTANT else _unknown_model()


@endpoint("POST")
def complete_chat(request: ApiRequest) -> HttpResponseBase:
    try:
        chat = _parse(request.body)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        param = ".".join(map(str, first["loc"]))
        return openai_refusal(422, f"{param or 'body'}: {first['msg']}", param=param or None)
    if chat.model != ASSISTANT:
        return _unknown_model()
    count_run(request.auth)
    history = recognise(chat.earlier, user=request.auth)
    run = ask(user=request.auth, question=chat.question, history=history)
    follower = Follower(run, credential_of(request, request.auth))
    if chat.stream:
        with_usage = bool(chat.stream_options and chat.stream_options.include_usage)
        return event_stream(AnswerChunks(run, with_usage=with_usage).follow(follower))
    return Held(until=follower.finish, then=lambda: _whole_reply(run, follower.end))


def _parse(body: bytes) -> ChatRequest:
    try:
        given: Any = json.loads(body)
    except (ValueError, RecursionError):
        raise InvalidInput("The body is not JSON.") from None
    return ChatRequest.model_validate(given)


def _unknown_model() -> HttpResponse:
    return openai_refusal(404, f"The only model here is {ASSISTANT}.", code="model_not_found", param="model")


def _whole_reply(run: Run, end: Ending | StreamRefused | None) -> HttpResponse:
    exchange = _answer_in(end)
    if exchange and isinstance(end, Ending):
        return json_response(_completion(run, end, exchange))
    refused = _refusal_of(end, run)
    response = openai_refusal(refused.status, refused.message)
    # The SDK would ask again by itself, and so store the question three times. The run has done its own retries.
    response["X-Should-Retry"] = "false"
    return response


def _completion(run: Run, end: Ending, exchange: Exchange) -> dict[str, Any]:
    message = {"role": "assistant", "content": _with_sources(exchange), "refusal": None}
    choice = {"index": 0, "message": message, "finish_reason": "stop", "logprobs": None}
    return _envelope(run, "chat.completion") | {"choices": [choice], "usage": _usage_of(end), "crewkeep": exchange}


class AnswerChunks:
    """An answer as a stream of chunks.

    OpenAI's protocol can only add text. When sentences are taken back, a notice says so and the new text follows.
    No notice is needed if the new text starts with what was sent.
    """

    def __init__(self, run: Run, *, with_usage: bool) -> None:
        self.run = run
        self.with_usage = with_usage
        self.sent = ""

    async def follow(self, follower: Follower) -> AsyncIterator[str]:
        yield self.chunk({"role": "assistant", "content": ""})
        text = ""
        async for batch in follower.batches():
            for news in batch.news:
                if news.kind == Update.Kind.SENTENCE:
                    text += news.data["text"]
                elif news.kind == Update.Kind.DISCARD:
                    text = ""
            yield SIGN_OF_LIFE if self.sent.startswith(text) else self.up_to(text)
        yield self.closing(follower.end)

    def closing(self, end: Ending | StreamRefused | None) -> str:
        exchange = _answer_in(end)
        if not (exchange and isinstance(end, Ending)):
            refused = _refusal_of(end, self.run)
            return event(openai_error(refused.status, refused.message))
        chunks = [self.up_to(_with_sources(exchange)), self.chunk({}, finish_reason="stop", crewkeep=exchange)]
        if self.with_usage:
            chunks.append(
                event(_envelope(self.run, "chat.completion.chunk") | {"choices": [], "usage": _usage_of(end)})
            )
        return "".join([*chunks, DONE])

    def up_to(self, text: str) -> str:
        notice = wording_for(self.run.inputs["question"]).withdrawn
        more = text.removeprefix(self.sent) if text.startswith(self.sent) else f"\n\n{notice}\n\n{text}"
        self.sent = text
        return self.chunk({"content": more}) if more else ""

    def chunk(self, delta: dict[str, str], *, finish_reason: str | None = None, **more: object) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason, "logprobs": None}
        return event(_envelope(self.run, "chat.completion.chunk") | {"choices": [choice], **more})


def _answer_in(end: Ending | StreamRefused | None) -> Exchange | None:
    return end.answer if isinstance(end, Ending) and end.status == Status.SUCCEEDED else None


def _refusal_of(end: Ending | StreamRefused | None, run: Run) -> StreamRefused:
    """Why there is no answer."""
    if isinstance(end, StreamRefused):
        return end
    if end is None:
        return StreamRefused(503, f"The server is stopping. The answer will be at /api/v1/answers/{run.pk}.")
    if end.status == Status.CANCELLED:
        return StreamRefused(409, "The run was cancelled.")
    return StreamRefused(503, end.error)


def _with_sources(exchange: Exchange) -> str:
    """The answer and its sources, as Markdown. An answer of quoted clauses names its sources already."""
    if exchange.basis == Answer.Basis.QUOTED or not exchange.citations:
        return exchange.answer
    wording = wording_for(exchange.question)
    sources: dict[int, list[str]] = {}
    for cited in exchange.citations:
        name = wording.name_source(cited.document, cited.version, cited.clause, cited.page, ocr=cited.ocr)
        lines = sources.setdefault(cited.number, [f"[{cited.number}] {name}"])
        lines.append(f"> {' '.join(cited.quote.split())}")
    paragraphs = ["\n".join(lines) for lines in sources.values()]
    return "\n\n".join([exchange.answer, f"**{wording.sources}**", *paragraphs])


def _envelope(run: Run, kind: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{run.pk}", "object": kind, "created": int(run.created_at.timestamp()), "model": ASSISTANT}


def _usage_of(end: Ending) -> dict[str, int]:
    return {name: getattr(end.usage, name) for name in ("prompt_tokens", "completion_tokens", "total_tokens")}


urlpatterns = [
    path("chat/completions", complete_chat),
    path("models", list_models),
    path("models/<path:name>", get_model),
]
