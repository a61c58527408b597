"""The tools over streamable HTTP, with the API's tokens and limits.

No session is kept, so any web process can answer any request, and a restart ends nothing.
"""

import json
import logging
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeVar

from django import db
from django.conf import settings
from django.contrib.auth.models import User
from django.http import HttpRequest, HttpResponse
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from ninja.errors import HttpError
from starlette.types import Receive, Scope, Send

from memory.errors import Forbidden, TooLarge, Unavailable, first_line
from memory.users import find_user
from pipelines.models import Run
from project.accounts import authenticate
from project.api.callers import BearerToken, acting_user
from project.api.waiting import settling
from project.mcp.tools import caller, server
from project.server.rates import count_run
from project.server.refusals import refuse
from project.server.waiting import Handover, in_thread

logger = logging.getLogger(__name__)

T = TypeVar("T")

# The SDK checks a message against every kind of request, on the event loop, and describes each wrong value.
MAX_VALUES = 10_000


def admit(request: HttpRequest) -> HttpResponse:
    try:
        user = BearerToken()(request)
    except HttpError as error:
        return refuse(request, error.status_code, error.message)
    if user is None:
        response = refuse(request, 401, "Send a valid token from `crewkeep token` as `Authorization: Bearer TOKEN`.")
        response["WWW-Authenticate"] = 'Bearer error="invalid_token"'
        return response
    try:
        _check_size(json.loads(request.body))
    except (ValueError, RecursionError):
        return refuse(request, 400, "The body is not JSON.")
    # Built on this thread at the first request, so that the event loop never waits for that.
    server()
    secret = request.headers["Authorization"].partition(" ")[2].strip()
    return Handover(RemoteCaller(secret, user.username).answer, body=request.body)


def _check_size(message: Any) -> None:
    values = [message]
    for value in values:
        if isinstance(value, dict | list):
            values += value.values() if isinstance(value, dict) else value
        if len(values) > MAX_VALUES:
            raise TooLarge(f"A message holds at most {MAX_VALUES:,} values. Send larger inputs to the HTTP API.")


@dataclass(frozen=True)
class RemoteCaller:
    secret: str = field(repr=False)
    username: str

    async def answer(self, scope: Scope, receive: Receive, send: Send) -> None:
        limit = settings.DATA_UPLOAD_MAX_MEMORY_SIZE
        manager = StreamableHTTPSessionManager(
            server(), json_response=True, stateless=True, max_request_body_size=limit
        )
        caller.set(self)
        async with manager.run():
            await manager.handle_request(scope, receive, send)

    async def call(self, function: Callable[[User], T]) -> T:
        try:
            return await in_thread(lambda: function(self.user()))
        except (Unavailable, db.Error) as error:
            # The cause names servers and buckets, which are the operator's business.
            logger.error("%s", first_line(error))
            raise Unavailable("Try again in a moment. The server's log names the cause.") from None

    async def start(self, function: Callable[[User], Run]) -> Run:
        await self.call(count_run)
        return await self.call(function)

    async def wait(self, run: Run, seconds: float) -> None:
        if seconds:
            await settling([run], seconds)

    def user(self) -> User:
        """Read again each time, so that a token that is revoked during a wait gets no result."""
        token = authenticate(self.secret)
        if token is None:
            raise Forbidden("The token is no longer valid.")
        # Naming a user makes one, which must not bring back a person who has been erased meanwhile.
        find_user(self.username)
        try:
            return acting_user(token, self.username)
        except HttpError as error:
            raise Forbidden(error.message) from None
