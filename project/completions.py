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
from project.streams import SIGN_OF_LIFE, Ending, Follower, StreamRefused, event, event_stream, pass_of

# MERGED project.completions: What is read of a chat request. Options that only tune a model are ignored.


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
    def earlier(self) -> list[ResentTurn]:
        return [ResentTurn(message.role, message.text) for message in self.talk[:-1] if message.text]


def parse(body: bytes) -> ChatRequest:
    try:
        given: Any = json.loads(body)
    except (ValueError, RecursionError):
        raise InvalidInput("The body is not JSON.") from None
    return ChatRequest.model_validate(given)


# MERGED project.completions: An answer in OpenAI's forms: one completion, or its chunks.


DONE = "data: [DONE]\n\n"


def envelope(run: Run, kind: str) -> dict[str, Any]:
    return {"id": f"chatcmpl-{run.pk}", "object": kind, "created": int(run.created_at.timestamp()), "model": ASSISTANT}


def usage_of(end: Ending) -> dict[str, int]:
    return {name: getattr(end.usage, name) for name in ("prompt_tokens", "completion_tokens", "total_tokens")}


def refusal_of(end: Ending | StreamRefused | None, run: Run) -> StreamRefused:
    """Why there is no answer."""
    if isinstance(end, StreamRefused):
        return end
    if end is None:
        return StreamRefused(503, f"The server is stopping. The answer will be at /api/v1/answers/{run.pk}.")
    return (
        StreamRefused(409, "The run was cancelled.")
        if end.status == Status.CANCELLED
        else StreamRefused(503, end.error)
    )


def answer_in(end: Ending | StreamRefused | None) -> Exchange | None:
    return end.answer if isinstance(end, Ending) and end.status == Status.SUCCEEDED else None


def with_sources(exchange: Exchange) -> str:
    """As Markdown. Quoted clauses have named their sources already."""
    wording = wording_for(exchange.question)
    sources: dict[int, list[str]] = {}
    for cited in exchange.citations if exchange.basis != Answer.Basis.QUOTED else ():
        name = wording.name_source(cited.document, cited.version, cited.clause, cited.page, ocr=cited.ocr)
        sources.setdefault(cited.number, [f"[{cited.number}] {name}"]).append(f"> {' '.join(cited.quote.split())}")
    heading = [f"**{wording.sources}**"] if sources else []
    return "\n\n".join([exchange.answer, *heading, *("\n".join(lines) for lines in sources.values())])


def completion(run: Run, end: Ending, exchange: Exchange) -> dict[str, Any]:
    message = {"role": "assistant", "content": with_sources(exchange), "refusal": None}
    choice = {"index": 0, "message": message, "finish_reason": "stop", "logprobs": None}
    return envelope(run, "chat.completion") | {"choices": [choice], "usage": usage_of(end), "crewkeep": exchange}


class AnswerChunks:
    """The protocol can only add text. So text that is taken back gets a notice, unless it simply comes again."""

    def __init__(self, run: Run, *, with_usage: bool) -> None:
        self.run = run
        self.with_usage = with_usage
        self.sent = ""

    async def follow(self, follower: Follower) -> AsyncIterator[str]:
        yield self.chunk({"role": "assistant", "content": ""})
        text = ""
        async for batch in follower.batches():
            for news in batch.news:
                if news.kind in (Update.Kind.SENTENCE, Update.Kind.DISCARD):
                    text = text + news.data["text"] if news.kind == Update.Kind.SENTENCE else ""
            yield SIGN_OF_LIFE if self.sent.startswith(text) else self.up_to(text)
        yield self.closing(follower.end)

    def closing(self, end: Ending | StreamRefused | None) -> str:
        exchange = answer_in(end)
        if not (exchange and isinstance(end, Ending)):
            refused = refusal_of(end, self.run)
            return event(openai_error(refused.status, refused.message))
        chunks = [self.up_to(with_sources(exchange)), self.chunk({}, finish_reason="stop", crewkeep=exchange)]
        if self.with_usage:
            chunks.append(event(envelope(self.run, "chat.completion.chunk") | {"choices": [], "usage": usage_of(end)}))
        return "".join([*chunks, DONE])

    def up_to(self, text: str) -> str:
        notice = wording_for(self.run.inputs["question"]).withdrawn
        more = text.removeprefix(self.sent) if text.startswith(self.sent) else f"\n\n{notice}\n\n{text}"
        self.sent = text
        return self.chunk({"content": more}) if more else ""

    def chunk(self, delta: dict[str, str], *, finish_reason: str | None = None, **more: object) -> str:
        choice = {"index": 0, "delta": delta, "finish_reason": finish_reason, "logprobs": None}
        return event(envelope(self.run, "chat.completion.chunk") | {"choices": [choice], **more})


# MERGED project.completions: -


View = Callable[..., HttpResponseBase]

MODEL = {"id": ASSISTANT, "object": "model", "created": 0, "owned_by": "crewkeep"}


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
    return JsonResponse(MODEL) if name == ASSISTANT else unknown_model()


@endpoint("POST")
def complete_chat(request: ApiRequest) -> HttpResponseBase:
    try:
        chat = parse(request.body)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        param = ".".join(map(str, first["loc"]))
        return openai_refusal(422, f"{param or 'body'}: {first['msg']}", param=param or None)
    if chat.model != ASSISTANT:
        return unknown_model()
    count_run(request.auth)
    run = ask(user=request.auth, question=chat.question, history=recognise(chat.earlier, user=request.auth))
    follower = Follower(run, pass_of(request, request.auth))
    if chat.stream:
        with_usage = bool(chat.stream_options and chat.stream_options.include_usage)
        return event_stream(AnswerChunks(run, with_usage=with_usage).follow(follower))
    return Held(until=follower.finish, then=lambda: whole_reply(run, follower.end))


def whole_reply(run: Run, end: Ending | StreamRefused | None) -> HttpResponse:
    exchange = answer_in(end)
    if exchange and isinstance(end, Ending):
        return json_response(completion(run, end, exchange))
    refused = refusal_of(end, run)
    response = openai_refusal(refused.status, refused.message)
    # The SDK would ask again by itself, and so store the question three times. The run has done its own retries.
    response["X-Should-Retry"] = "false"
    return response


def unknown_model() -> HttpResponse:
    return openai_refusal(404, f"The only model here is {ASSISTANT}.", code="model_not_found", param="model")


# MERGED project.completions: -


urlpatterns = [
    path("chat/completions", complete_chat),
    path("models", list_models),
    path("models/<path:name>", get_model),
]
