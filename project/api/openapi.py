"""The OpenAPI document and its page."""

from typing import Any

from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from ninja import NinjaAPI
from ninja.openapi.docs import DocsBase
from ninja.openapi.schema import OpenAPISchema
from ninja.operation import Operation
from pydantic import TypeAdapter

from project.server.refusals import Refusal

BINARY = {
    "responses": {
        200: {
            "description": "The file.",
            "content": {"application/octet-stream": {"schema": {"type": "string", "format": "binary"}}},
        }
    }
}
EVENT = {
    "type": "object",
    "properties": {name: {"type": "string"} for name in ("id", "event", "data")},
    "description": "`data` is JSON, whose fields depend on `event`.",
}
EVENT_STREAM = {
    "responses": {
        200: {"description": "The events.", "content": {"text/event-stream": {"schema": EVENT}}},
        204: {"description": "The client has had the last event."},
    }
}
ACTING_USER = {
    "in": "query",
    "name": "user",
    "description": "The user for whom a service token acts.",
    "schema": {"type": "string"},
    "required": False,
}
REFUSED = {
    "description": "The request failed.",
    "content": {"application/json": {"schema": {"$ref": "#/components/schemas/Refusal"}}},
}


class DocumentedAPI(NinjaAPI):
    """Adds to each operation what they all share, and none of their signatures shows."""

    def get_openapi_operation_id(self, operation: Operation) -> str:
        return operation.view_func.__name__

    def get_openapi_schema(self, **options: Any) -> OpenAPISchema:
        document = super().get_openapi_schema(**options)
        refusal = TypeAdapter(Refusal).json_schema(ref_template="#/components/schemas/{model}")
        document["components"]["schemas"] |= refusal.pop("$defs") | {"Refusal": refusal}
        for path in document["paths"].values():
            for operation in path.values():
                operation["parameters"].append(ACTING_USER)
                operation["responses"] |= {"4XX": REFUSED, "5XX": REFUSED}
        return document


class LocalSwagger(DocsBase):
    def render_page(self, request: HttpRequest, api: NinjaAPI, **kwargs: Any) -> HttpResponse:
        # The default validator is a badge that would be loaded from swagger.io.
        options = {"url": self.get_openapi_url(api, kwargs), "validatorUrl": None, "deepLinking": True}
        return render(request, "web/api_docs.html", {"title": api.title, "options": options})
