"""The HTTP server."""

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from waitress.server import BaseWSGIServer, MultiSocketServer, create_server

from memory.errors import Unavailable


def listen(host: str, port: int) -> BaseWSGIServer | MultiSocketServer:
    try:
        return create_server(
            get_wsgi_application(),
            host=host,
            port=port,
            threads=settings.CREWKEEP_WEB_THREADS,
            ident="Crewkeep",
            # Django's settings decide which of a proxy's headers to believe.
            clear_untrusted_proxy_headers=False,
        )
    except (OSError, ValueError) as error:
        raise Unavailable(f"Cannot listen on {host} port {port}: {error}. Choose another --host or --port.") from None
