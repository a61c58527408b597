"""The real web server, on a thread of the test's own process."""

import threading
from contextlib import contextmanager

import httpx
import pytest
from django.db import connection
from httpx_sse import connect_sse

from memory.jobs.processes import withdraw_stop
from memory.jobs.worker import drain
from project.accounts import issue_token
from project.processes.web import HttpServer


@pytest.fixture
def live_url(transactional_db, monkeypatch):
    """It has no workers, so do its jobs with `drain()`."""
    # The server's threads outlive the test, and must not keep its database open.
    monkeypatch.setitem(connection.settings_dict, "CONN_MAX_AGE", 0)
    server = HttpServer("127.0.0.1", 0)
    url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
    thread = threading.Thread(target=server.serve_until_stopped)
    thread.start()
    yield url
    server.handle_exit(0, None)
    thread.join()
    withdraw_stop()


@pytest.fixture
def live(live_url, user):
    """A client of that server with a token of `user`."""
    headers = {"Authorization": f"Bearer {issue_token(user=user)}"}
    limits = httpx.Limits(max_connections=None)
    with httpx.Client(base_url=live_url, headers=headers, limits=limits, trust_env=False, timeout=90) as client:
        yield client


@contextmanager
def working():
    """Do the queued jobs on another thread, while the test reads their streams."""

    def work():
        drain()
        connection.close()

    worker = threading.Thread(target=work)
    worker.start()
    try:
        yield
    finally:
        worker.join()


class Stream:
    """The events of a run, read as they are asked for."""

    def __init__(self, source):
        self.response, self.events, self._coming = source.response, [], source.iter_sse()

    def until(self, name):
        """The data of the next event of this name."""
        for event in self._coming:
            if event.data:
                self.events.append(event)
                if event.event == name:
                    return event.json()
        raise AssertionError(f"The stream closed without {name}, after {self.events}")

    def all(self, name):
        return [event.json() for event in self.events if event.event == name]

    def is_closed(self):
        return not any(event.data for event in self._coming)


@contextmanager
def stream_of(client, run_id, *, after=None):
    headers = {"Last-Event-ID": after.events[-1].id} if after else {}
    with connect_sse(client, "GET", f"/api/v1/runs/{run_id}/stream", headers=headers) as source:
        yield Stream(source)


def shown(*streams):
    """What a client has on its screen after these events, by part."""
    parts = {}
    for event in (event for stream in streams for event in stream.events):
        data = event.json()
        if event.event in ("text", "sentence"):
            parts[data["part"]] = parts.get(data["part"], "") + data["text"]
        elif event.event == "discard":
            parts = {name: text for name, text in parts.items() if data["parts"] and name not in data["parts"]}
    return parts


class Gate(threading.Event):
    """Among a model's pieces, it holds the rest back until the test sets it."""

    def __call__(self):
        self.wait(60)
