"""The HTTP server."""

from typing import Any

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from waitress.channel import HTTPChannel
from waitress.server import BaseWSGIServer, MultiSocketServer, create_server
from waitress.task import ErrorTask
from waitress.utilities import RequestEntityTooLarge

from memory.errors import Unavailable
from project.web.guards.bodies import too_large
from project.web.guards.refusals import refusal


class ExplainedError(ErrorTask):
    """Waitress refuses the largest bodies itself, before it stores them. This gives that refusal the API's shape."""

    # Waitress's stubs have the wrong types for these two.
    request: Any
    response_headers: list[tuple[str, str]]

    def execute(self) -> None:
        if not isinstance(self.request.error, RequestEntityTooLarge):
            return super().execute()
        body = refusal(413, too_large(largest_body())).content
        self.status, self.content_length = "413 Content Too Large", len(body)
        self.response_headers.append(("Content-Type", "application/json"))
        self.set_close_on_finish()
        return self.write(body)


class Channel(HTTPChannel):
    error_task_class = ExplainedError


def listen(host: str, port: int) -> BaseWSGIServer | MultiSocketServer:
    sockets: dict[int, Any] = {}
    try:
        server = create_server(
            get_wsgi_application(),
            sockets,
            host=host,
            port=port,
            threads=settings.CREWKEEP_WEB_THREADS,
            ident="Crewkeep",
            max_request_body_size=getattr(settings, largest_body()) * 2**20 + 1,
            # Each open browser keeps up to six connections, and the default of 100 would serve few people.
            connection_limit=500,
            asyncore_use_poll=True,
            **proxy_options(),
        )
    except (OSError, ValueError) as error:
        raise Unavailable(f"Cannot listen on {host} port {port}: {error}. Choose another --host or --port.") from None
    for listener in sockets.values():
        if isinstance(listener, BaseWSGIServer):
            listener.channel_class = Channel
    return server


def largest_body() -> str:
    return max("CREWKEEP_MAX_UPLOAD_MB", "CREWKEEP_MAX_BODY_MB", key=lambda name: getattr(settings, name))


def proxy_options() -> dict[str, Any]:
    """Waitress applies a trusted proxy's headers to the request, and drops those of anybody else."""
    if not settings.CREWKEEP_TRUSTED_PROXY:
        return {}
    return {
        "trusted_proxy": settings.CREWKEEP_TRUSTED_PROXY,
        "trusted_proxy_count": settings.CREWKEEP_TRUSTED_PROXY_COUNT,
        "trusted_proxy_headers": {"x-forwarded-for", "x-forwarded-proto"},
    }
