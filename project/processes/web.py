"""The HTTP server."""

import asyncio
import resource
import socket
from contextlib import suppress
from types import FrameType

import uvicorn
from uvicorn.protocols.http.h11_impl import H11Protocol

from memory.errors import Unavailable
from memory.jobs.processes import request_stop
from project.server.handler import Handler, behind_proxy

# A client that for this long sends nothing of a request, or reads nothing of a response, is dropped.
PATIENCE_SECONDS = 120
MAX_HEADER_BYTES = 256 * 1024
MAX_OPEN_FILES = 65_536
# For the requests that are being answered. Streams and long polls end at once.
STOPPING_SECONDS = 5


class Connection(H11Protocol):
    """Uvicorn times the silence after a response. This also times it within a request, and a client that won't read."""

    stall: asyncio.TimerHandle

    def connection_made(self, transport: asyncio.Transport) -> None:
        super().connection_made(transport)
        self.time_silence()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self.cycle is None or self.cycle.response_complete or self.cycle.more_body:
            self.time_silence()

    def pause_writing(self) -> None:
        super().pause_writing()
        self.stall = self.loop.call_later(PATIENCE_SECONDS, self.transport.abort)

    def resume_writing(self) -> None:
        super().resume_writing()
        self.stall.cancel()

    def time_silence(self) -> None:
        self.timeout_keep_alive_task = self.loop.call_later(PATIENCE_SECONDS, self.transport.close)


class HttpServer(uvicorn.Server):
    def __init__(self, host: str, port: int) -> None:
        self.sockets = listen(host, port)
        config = uvicorn.Config(
            behind_proxy(Handler()),
            interface="asgi3",
            loop="asyncio",
            http=Connection,
            ws="none",
            lifespan="off",
            proxy_headers=False,
            log_config=None,
            access_log=False,
            headers=[("server", "Crewkeep")],
            h11_max_incomplete_event_size=MAX_HEADER_BYTES,
            timeout_keep_alive=PATIENCE_SECONDS,
            timeout_graceful_shutdown=STOPPING_SECONDS,
        )
        super().__init__(config)

    def serve_until_stopped(self) -> None:
        allow_many_connections()
        self.run(self.sockets)

    def handle_exit(self, sig: int, frame: FrameType | None) -> None:
        # Uvicorn's own would raise the signal again after it has stopped, while the workers are handing back.
        self.should_exit = True
        request_stop()


def listen(host: str, port: int) -> list[socket.socket]:
    """On each address that the host name has."""
    try:
        if not 0 <= port < 2**16:
            raise ValueError("there is no such port")
        name = None if host == "*" else host.strip("[]")
        found = socket.getaddrinfo(name, port, type=socket.SOCK_STREAM, flags=socket.AI_PASSIVE)
        sockets = [socket.create_server(address, family=family) for family, *_, address in dict.fromkeys(found)]
    except (OSError, ValueError) as error:
        raise Unavailable(f"Cannot listen on {host} port {port}: {error}. Choose another --host or --port.") from None
    for each in sockets:
        # Connections inherit it. Otherwise a body would wait 40 ms behind its headers.
        each.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return sockets


def allow_many_connections() -> None:
    """Each is an open file, and a shell allows 1,024 of those unless it is asked for more."""
    allowed, most = resource.getrlimit(resource.RLIMIT_NOFILE)
    wanted = MAX_OPEN_FILES if most == resource.RLIM_INFINITY else min(most, MAX_OPEN_FILES)
    if 0 <= allowed < wanted:
        with suppress(ValueError, OSError):
            resource.setrlimit(resource.RLIMIT_NOFILE, (wanted, most))
