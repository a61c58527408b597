"""Responses that the event loop completes, once the view's thread is free again."""

from collections.abc import Awaitable, Callable

from django.http import HttpResponse, HttpResponseBase
from starlette.types import ASGIApp


class Held(HttpResponse):
    """Nothing is sent yet. Once `until` returns, `then` makes the response, as a view and through the middleware."""

    def __init__(self, *, until: Callable[[], Awaitable[object]], then: Callable[[], HttpResponseBase]) -> None:
        super().__init__(status=202)
        self.until = until
        self.then = then


class Handover(HttpResponse):
    """Another ASGI app answers the request, which has passed the middleware and the view's own checks."""

    def __init__(self, app: ASGIApp, *, body: bytes) -> None:
        super().__init__()
        self.app = app
        self.body = body
