import traceback
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.urls import path
from django.utils.datastructures import MultiValueDict
from django.views.generic import RedirectView
from ninja.errors import AuthenticationError, HttpError, ValidationError
from ninja.parser import Parser
from ninja.renderers import JSONRenderer

from memory.errors import CrewkeepError
from memory.management.base import to_json
from memory.text import load_storable_json, storable_json
from project.api import answers, artifacts, documents, memories, messages, runs
from project.api.callers import BearerToken
from project.api.openapi import DocumentedAPI, LocalSwagger
from project.server.refusals import WrongField, explain, refusal

MAX_FIELDS_NAMED = 20


class StorableParser(Parser):
    """No NUL, lone surrogate or NaN gets as far as a query."""

    def parse_body(self, request: HttpRequest) -> Any:
        return load_storable_json(request.body)

    def parse_querydict(self, data: MultiValueDict[str, Any], list_fields: list[str], request: HttpRequest) -> Any:
        return storable_json(super().parse_querydict(data, list_fields, request))


class CommandRenderer(JSONRenderer):
    """The same JSON as `--json` prints. Times keep their microseconds, so one can be sent back as `as_of`."""

    def render(self, request: HttpRequest, data: Any, *, response_status: int) -> str:
        return to_json(data)


api = DocumentedAPI(
    title="Crewkeep API",
    version="1",
    description="Get a token with `crewkeep token --user NAME`, and send it as `Authorization: Bearer TOKEN`.",
    urls_namespace="api",
    auth=BearerToken(),
    parser=StorableParser(),
    renderer=CommandRenderer(),
    docs=LocalSwagger(),
)
for module in (answers, documents, runs, memories, messages, artifacts):
    api.add_router("", module.router)


@api.exception_handler(CrewkeepError)
def refused(request: HttpRequest, error: CrewkeepError) -> HttpResponse:
    return explain(request, error)


@api.exception_handler(HttpError)
def stopped(request: HttpRequest, error: HttpError) -> HttpResponse:
    return refusal(error.status_code, error.message)


@api.exception_handler(AuthenticationError)
def unauthorized(request: HttpRequest, error: AuthenticationError) -> HttpResponse:
    response = refusal(401, "Send a valid token from `crewkeep token` as `Authorization: Bearer TOKEN`.")
    response["WWW-Authenticate"] = "Bearer"
    return response


@api.exception_handler(ValidationError)
def invalid(request: HttpRequest, error: ValidationError) -> HttpResponse:
    # The frames hold the parsed body in a cycle, which would keep it in memory until a full collection.
    traceback.clear_frames(error.__traceback__)
    fields = [WrongField(field_name(each["loc"]), each["msg"]) for each in error.errors[:MAX_FIELDS_NAMED]]
    return refusal(422, "; ".join(f"{each.field}: {each.message}" for each in fields), fields)


def field_name(location: tuple[str | int, ...]) -> str:
    # A body's fields are located below the endpoint's argument, whose name means nothing to the caller.
    source, *names = location
    return ".".join(map(str, names[1:] if source == "body" else names)) or str(source)


urlpatterns = [path("", RedirectView.as_view(pattern_name="api:openapi-view")), path("", api.urls)]
