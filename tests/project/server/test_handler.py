import asyncio
import socket
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack

import pytest
from django.http import FileResponse, JsonResponse, StreamingHttpResponse
from django.urls import path
from django.utils import translation
from django.views.decorators.csrf import csrf_exempt
from starlette.requests import Request
from starlette.responses import PlainTextResponse

from project.processes import web
from project.server.waiting import Handover, in_thread
from tests.support.processes import wait_until


class Endless:
    is_closed = False

    def read(self, size):
        return b"a" * size

    def close(self):
        Endless.is_closed = True


async def echo(scope, receive, send):
    await PlainTextResponse(await Request(scope, receive).body())(scope, receive, send)


async def never_ending():
    yield "Hello."
    await asyncio.Event().wait()


urlpatterns = [
    path("waiting", lambda request: StreamingHttpResponse(never_ending())),
    path("who", lambda request: JsonResponse([request.META["REMOTE_ADDR"], request.scheme], safe=False)),
    path("endless", lambda request: FileResponse(Endless())),
    path("echo", csrf_exempt(lambda request: Handover(echo, body=request.body))),
]
pytestmark = pytest.mark.urls(__name__)


def connect(url):
    return socket.create_connection(("127.0.0.1", int(url.rpartition(":")[2])), timeout=60)


@pytest.mark.parametrize(
    ("trusted", "count", "seen"),
    [
        ("", 1, ["127.0.0.1", "http"]),
        ("127.0.0.9", 1, ["127.0.0.1", "http"]),
        ("127.0.0.1", 1, ["127.0.0.4", "https"]),
        ("*", 2, ["::1", "https"]),
    ],
)
def test_only_what_trusted_proxies_added_is_believed(live, settings, trusted, count, seen):
    settings.CREWKEEP_TRUSTED_PROXY, settings.CREWKEEP_TRUSTED_PROXY_COUNT = trusted, count
    headers = {"X-Forwarded-For": "127.0.0.2, [::1]:80, 127.0.0.4:80", "X-Forwarded-Proto": "https"}

    assert live.get("/who", headers=headers).json() == seen


def test_static_files_come_whole_or_not_at_all_as_asked(live):
    url = "/static/admin/css/base.css"
    whole = live.get(url)

    assert live.head(url).headers["Content-Length"] == str(len(whole.content))
    assert live.get(url, headers={"If-None-Match": whole.headers["ETag"]}).status_code == 304
    assert live.get(url, headers={"Range": "bytes=0-9"}).content == whole.content[:10]


def test_a_head_request_for_a_stream_does_not_hold_up_its_connection(live):
    assert live.head("/waiting").status_code == 200
    assert live.get("/who").status_code == 200


def test_a_thread_does_not_keep_the_language_of_its_last_request(monkeypatch):
    with ThreadPoolExecutor(1) as pool:
        monkeypatch.setattr("project.server.waiting.pool", pool)
        asyncio.run(in_thread(translation.activate, "zh-hans"))

        assert asyncio.run(in_thread(translation.get_language)) == "en"


def test_a_mounted_app_gets_the_body_but_only_past_the_middleware(live):
    assert live.post("/echo", content=iter([b"in ", b"chunks"])).text == "in chunks"
    assert live.post("/echo", headers={"Host": "elsewhere.localhost"}).status_code == 400


def test_a_body_in_chunks_is_refused_once_it_passes_every_limit(live, settings):
    settings.CREWKEEP_MAX_BODY_MB, settings.CREWKEEP_MAX_UPLOAD_MB = 1, 2

    assert "CREWKEEP_MAX_UPLOAD_MB" in live.post("/api/", content=iter([b" " * 2**20] * 3)).json()["error"]["message"]


def test_clients_that_send_or_read_nothing_hold_up_nobody(live, live_url, settings):
    with ExitStack() as stalled:
        for _ in range(2 * settings.CREWKEEP_WEB_THREADS):
            idle, sender, reader = (stalled.enter_context(connect(live_url)) for _ in range(3))
            idle.sendall(b"GET /who HT")
            sender.sendall(b"POST /echo HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nhalf")
            reader.sendall(b"GET /endless HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert reader.recv(12) == b"HTTP/1.1 200"

        assert live.get("/who").status_code == 200

    wait_until(lambda: Endless.is_closed)


def test_a_client_that_stalls_is_dropped(live_url, monkeypatch):
    monkeypatch.setattr(Endless, "is_closed", False)
    with connect(live_url) as sender, connect(live_url) as reader:
        for client in (sender, reader):
            client.sendall(b"HEAD /nothing HTTP/1.1\r\nHost: localhost\r\n\r\n")
            assert client.recv(10_000).startswith(b"HTTP/1.1 404")
        monkeypatch.setattr(web, "PATIENCE_SECONDS", 0.1)
        sender.sendall(b"POST /echo HTTP/1.1\r\nHost: localhost\r\nContent-Length: 9\r\n\r\nhalf")
        reader.sendall(b"GET /endless HTTP/1.1\r\nHost: localhost\r\n\r\n")

        with connect(live_url) as silent:
            assert (silent.recv(1), sender.recv(1)) == (b"", b"")
        wait_until(lambda: Endless.is_closed)
