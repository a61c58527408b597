from collections.abc import Callable
from functools import wraps
from typing import Any

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_http_methods
from ninja.errors import HttpError
from pydantic import ValidationError

from pipelines.assistant.asking import CREW, ask
from pipelines.models import Run
from pipelines.runs.resent import recognise
from project.api.callers import BearerToken, Request
from project.api.waiting import json_response
from project.completions import replies, requests
from project.server.responses import Held
from project.streams.events import event_stream
from project.streams.following import Ending, Follower, Refused
from project.streams.passes import pass_of
from project.web.guards.rates import count_run
from project.web.guards.refusals import openai_refusal

View = Callable[..., HttpResponseBase]

MODEL = {"id": CREW, "object": "model", "created": 0, "owned_by": "crewkeep"}


def endpoint(method: str) -> Callable[[View], View]:
    """A view for the API's tokens, under the API's limits."""

    def decorate(view: View) -> View:
        @wraps(view)
        def authenticated(request: Request, **arguments: Any) -> HttpResponseBase:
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
    return JsonResponse(MODEL) if name == CREW else unknown_model()


@endpoint("POST")
def complete_chat(request: Request) -> HttpResponseBase:
    try:
        chat = requests.parse(request.body)
    except ValidationError as error:
        first = error.errors(include_input=False)[0]
        param = ".".join(map(str, first["loc"]))
        return openai_refusal(422, f"{param or 'body'}: {first['msg']}", param=param or None)
    if chat.model != CREW:
        return unknown_model()
    count_run(request.auth)
    run = ask(user=request.auth, question=chat.question, history=recognise(chat.earlier, user=request.auth))
    follower = Follower(run, pass_of(request, request.auth))
    if chat.stream:
        with_usage = bool(chat.stream_options and chat.stream_options.include_usage)
        return event_stream(replies.Chunks(run, with_usage=with_usage).follow(follower))
    return Held(until=follower.finish, then=lambda: whole_reply(run, follower.end))


def whole_reply(run: Run, end: Ending | Refused | None) -> HttpResponse:
    exchange = replies.answer_in(end)
    if exchange and isinstance(end, Ending):
        return json_response(replies.completion(run, end, exchange))
    refused = replies.refusal_of(end, run)
    response = openai_refusal(refused.status, refused.message)
    # The SDK would ask again by itself, and so store the question three times. The run has done its own retries.
    response["X-Should-Retry"] = "false"
    return response


def unknown_model() -> HttpResponse:
    return openai_refusal(404, f"The only model here is {CREW}.", code="model_not_found", param="model")
