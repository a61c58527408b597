"""The real web server, on a thread of the test's own process."""

import threading

import httpx
import pytest
from django.db import connection

from memory.jobs import shutdown
from project.processes.web import Server
from project.tokens import issue_token


@pytest.fixture
def live_url(transactional_db, monkeypatch):
    """It has no workers, so do its jobs with `drain()`."""
    # The server's threads outlive the test, and must not keep its database open.
    monkeypatch.setitem(connection.settings_dict, "CONN_MAX_AGE", 0)
    server = Server("127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    thread = threading.Thread(target=server.serve_until_stopped)
    thread.start()
    yield url
    server.handle_exit(0, None)
    thread.join()
    shutdown.reset()


@pytest.fixture
def live(live_url, user):
    """A client of that server with a token of `user`."""
    headers = {"Authorization": f"Bearer {issue_token(user=user)}"}
    limits = httpx.Limits(max_connections=None)
    with httpx.Client(base_url=live_url, headers=headers, limits=limits, trust_env=False, timeout=90) as client:
        yield client
