"""The ASGI application.

Django's own handler starts a thread and opens a database connection for each request, and keeps both for as long as the
client waits. This one borrows a thread only while the middleware and the view run.
"""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import suppress
from typing import IO, Any

from django.conf import settings
from django.core import signals
from django.core.exceptions import RequestAborted
from django.core.handlers.asgi import ASGIHandler, ASGIRequest
from django.http import FileResponse, HttpRequest, HttpResponseBase
from django.urls import ResolverMatch
from django.views.decorators.csrf import csrf_exempt
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from project.server.refusals import refuse_path, too_large
from project.server.waiting import Handover, Held, in_thread

FORWARDED = (b"forwarded", b"x-forwarded-")


class Oversized(Exception):
    pass


class ServerRequest(ASGIRequest):
    # Stands in for the view when a held request passes the middleware again.
    then: Callable[[], HttpResponseBase] | None = None


class Handler(ASGIHandler):
    request_class = ServerRequest

    def __init__(self) -> None:
        self.load_middleware(is_async=False)

    async def __call__(self, scope: Any, receive: Any, send: Any) -> None:
        with suppress(RequestAborted):
            try:
                body = await self.read_body(_limited(scope, receive))
            except Oversized:
                await self.send_response(refuse_path(scope["path"], 413, too_large(_largest_body())), send)
                return
            with body:
                await self.serve(_with_length(scope, body), body, receive, send)

    async def serve(self, scope: Scope, body: IO[bytes], receive: Receive, send: Any) -> None:
        request, refusal = self.create_request(scope, body)
        if not isinstance(request, ServerRequest):
            assert refusal
            await self.send_response(refusal, send)
            return
        response = await in_thread(self.respond, request)
        try:
            if isinstance(response, Held):
                await _while_connected(response.until(), receive)
                request.then = response.then
                response = await in_thread(self.respond, request)
            if isinstance(response, Handover):
                await response.app(scope, _replaying(response.body, receive), send)
            elif response.streaming:
                await _while_connected(self.send_response(response, send), receive)
            else:
                await self.send_response(response, send)
        finally:
            if response.streaming:
                await in_thread(response.close)

    def respond(self, request: ServerRequest) -> HttpResponseBase:
        signals.request_started.send(sender=type(self), scope=request.scope)
        response: Any = self.get_response(request)
        if isinstance(response, FileResponse):
            response.block_size = self.chunk_size
        if not response.streaming:
            response.close()
            return response
        if request.method == "HEAD":
            # The client is done once it has the headers. Its next request would wait behind a stream that goes on.
            response.streaming_content = ()
        if not response.is_async:
            response.streaming_content = _read_in_threads(response.streaming_content)
        return response

    def resolve_request(self, request: HttpRequest) -> ResolverMatch:
        then = request.then if isinstance(request, ServerRequest) else None
        if then:
            return ResolverMatch(csrf_exempt(lambda request: then()), (), {})
        return super().resolve_request(request)


def _largest_body() -> str:
    """The name of the setting that allows the most."""
    return max("CREWKEEP_MAX_UPLOAD_MB", "CREWKEEP_MAX_BODY_MB", key=lambda name: getattr(settings, name))


def _limited(scope: Scope, receive: Receive) -> Receive:
    """Refuses a body that no address takes, before it is stored. The middleware applies the lower limits."""
    left = getattr(settings, _largest_body()) * 2**20
    if int(Headers(scope=scope).get("content-length", 0)) > left:
        raise Oversized

    async def receive_within_limits() -> Message:
        nonlocal left
        message = await receive()
        left -= len(message.get("body", b""))
        if left < 0:
            raise Oversized
        return message

    return receive_within_limits


def _with_length(scope: Scope, body: IO[bytes]) -> Scope:
    """Django goes by the declared length, which a body in chunks lacks."""
    length = body.seek(0, 2)
    body.seek(0)
    headers = [(name, value) for name, value in scope["headers"] if name != b"content-length"]
    return {**scope, "headers": [*headers, (b"content-length", b"%d" % length)]}


def _replaying(body: bytes, receive: Receive) -> Receive:
    unread = [{"type": "http.request", "body": body}]

    async def receive_again() -> Message:
        return unread.pop() if unread else await receive()

    return receive_again


async def _while_connected(work: Awaitable[object], receive: Receive) -> None:
    """Do the work, unless the client leaves first. Once the body has been read, `receive` returns only for that."""
    working, leaving = asyncio.ensure_future(work), asyncio.ensure_future(receive())
    try:
        await asyncio.wait([working, leaving], return_when=asyncio.FIRST_COMPLETED)
        if not working.done():
            raise RequestAborted
        working.result()
    finally:
        working.cancel()
        leaving.cancel()


async def _read_in_threads(content: Iterable[bytes]) -> AsyncIterator[bytes]:
    """Django would read a whole file into memory. Between chunks, a slow client holds no thread."""
    chunks = iter(content)
    while (chunk := await in_thread(lambda: next(chunks, None))) is not None:
        yield chunk


def behind_proxy(app: ASGIApp) -> ASGIApp:
    """Apply a trusted proxy's forwarding headers to each request, and drop those of anybody else."""

    # Uvicorn's own handling cannot count proxies, and with `*` it believes the address that the client itself wrote.
    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        peer = scope["client"][0] if scope.get("client") else None
        is_trusted = settings.CREWKEEP_TRUSTED_PROXY in ("*", peer)
        told = _told_by_proxy(Headers(scope=scope)) if is_trusted else {}
        headers = [(name, value) for name, value in scope["headers"] if not name.startswith(FORWARDED)]
        await app({**scope, **told, "headers": headers}, receive, send)

    return application


def _told_by_proxy(headers: Headers) -> dict[str, object]:
    told: dict[str, object] = {}
    if addresses := _hops(headers, "x-forwarded-for"):
        told["client"] = (_without_port(addresses[0]), 0)
    schemes = _hops(headers, "x-forwarded-proto")
    if schemes and schemes[0] in ("http", "https"):
        told["scheme"] = schemes[0]
    return told


def _hops(headers: Headers, name: str) -> list[str]:
    """Each proxy adds one value at the end. Those before are the client's own words."""
    values = [value.strip().lower() for line in headers.getlist(name) for value in line.split(",")]
    return list(filter(None, values))[-settings.CREWKEEP_TRUSTED_PROXY_COUNT :]


def _without_port(address: str) -> str:
    if address.startswith("["):
        return address[1:].partition("]")[0]
    return address.partition(":")[0] if address.count(":") == 1 else address
