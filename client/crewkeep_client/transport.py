"""Requests, and when it is safe to make one again."""

import itertools
import random
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import httpx
from pydantic_core import to_jsonable_python

from crewkeep_client.errors import Refused, Unreachable

FIRST_PAUSE, LONGEST_PAUSE = 0.5, 8
# The server's rate limits last a minute. Whatever asks for a longer wait is not waited for.
LONGEST_ASKED_PAUSE = 60
# After these, the server cannot have seen the request.
NEVER_SENT = (httpx.ConnectError, httpx.ConnectTimeout, httpx.PoolTimeout)
PASSING_STATUSES = (502, 503, 504)


@dataclass(frozen=True)
class Transport:
    http: httpx.Client
    url: str
    token: str = field(repr=False)
    user: str | None
    timeout: float
    retries: int

    def json(self, method: str, path: str, **options: Any) -> Any:
        return self.send(method, path, expected="application/json", **options).json()

    def send(
        self,
        method: str,
        path: str,
        *,
        query: Mapping[str, Any] | None = None,
        body: Mapping[str, Any] | None = None,
        headers: Mapping[str, str] | None = None,
        repeatable: bool = False,
        stream: bool = False,
        expected: str = "",
        **form: Any,
    ) -> httpx.Response:
        """`repeatable` says that carrying the request out twice does no harm, as holds for every GET.

        A body that is not of the `expected` type, such as a proxy's login page, is a refusal.
        """
        params = given({**(query or {}), "user": self.user})
        request = self.http.build_request(
            method,
            f"{self.url}/api/v1{path}",
            params=params,
            json=None if body is None else to_jsonable_python(body),
            headers={**(headers or {}), "Authorization": f"Bearer {self.token}"},
            timeout=self.timeout + params.get("wait", 0),
            **form,
        )
        repeatable = repeatable or method == "GET"
        for attempt in itertools.count():
            may_retry = attempt < self.retries
            try:
                response = self.http.send(request, stream=stream)
                is_expected = response.headers.get("Content-Type", "").startswith(expected)
                if response.is_success and (is_expected or response.status_code == httpx.codes.NO_CONTENT):
                    return response
                response.read()
            except httpx.TransportError as error:
                if not (may_retry and (repeatable or isinstance(error, NEVER_SENT))):
                    raise Unreachable(f"Crewkeep did not answer: {str(error) or type(error).__name__}") from error
                pause(attempt)
                continue
            is_passing = response.status_code == 429 or (repeatable and response.status_code in PASSING_STATUSES)
            if not (may_retry and is_passing and asked_pause(response) <= LONGEST_ASKED_PAUSE):
                break
            pause(attempt, at_least=asked_pause(response))
        raise refusal(response)


def given(values: Mapping[str, Any]) -> dict[str, Any]:
    """What is None is left to the server."""
    return {name: to_jsonable_python(value) for name, value in values.items() if value is not None}


def pause(attempt: int, *, at_least: float = 0) -> None:
    time.sleep(max(min(FIRST_PAUSE * 2**attempt, LONGEST_PAUSE) * random.uniform(0.75, 1), at_least))


def asked_pause(response: httpx.Response) -> int:
    asked = response.headers.get("Retry-After", "")
    return int(asked) if asked.isdecimal() else 0


def refusal(response: httpx.Response) -> Refused:
    with suppress(ValueError, KeyError, TypeError):
        return Refused(response.status_code, response.json()["error"])
    advice = f" Use the address that it leads to: {response.headers['Location']}" if response.next_request else ""
    message = f"The answer is not Crewkeep's, but a proxy's or another server's.{advice}"
    return Refused(response.status_code, {"code": "unexpected", "message": message})
