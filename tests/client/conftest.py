import httpx
import pytest
from crewkeep_client import Crewkeep, transport

from memory.jobs.worker import drain
from project.accounts import issue_token
from tests.support.http import crew_that_asks, fresh_rates, handbook  # noqa: F401
from tests.support.live import live_url  # noqa: F401


class Wire(httpx.HTTPTransport):
    """The way to the real server. It does the jobs that a request queued, and then applies the next of its `faults`."""

    def __init__(self):
        super().__init__()
        self.requests, self.faults, self.works = [], [], True

    def handle_request(self, request):
        self.requests.append(request)
        response = super().handle_request(request)
        if self.works:
            drain()
        return self.faults.pop(0)(response) if self.faults else response


@pytest.fixture
def wire(monkeypatch):
    monkeypatch.setattr(transport, "FIRST_PAUSE", 0.001)
    return Wire()


@pytest.fixture
def remote(live_url, user, wire):  # noqa: F811
    with Crewkeep(live_url, issue_token(user=user), http=httpx.Client(transport=wire)) as client:
        yield client
