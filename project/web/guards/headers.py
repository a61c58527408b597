"""Headers that keep stored text from acting as code, and personal pages out of caches."""

from collections.abc import Callable
from typing import IO

from django.conf import settings
from django.http import FileResponse, HttpRequest, HttpResponseBase, HttpResponsePermanentRedirect
from django.middleware.common import CommonMiddleware

View = Callable[[HttpRequest], HttpResponseBase]

# No inline script or style, and nothing from another host: an image's address could carry a user's data away.
CONTENT_SECURITY_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; "
    "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
)


def protective_headers(get_response: View) -> View:
    def middleware(request: HttpRequest) -> HttpResponseBase:
        response = get_response(request)
        response.setdefault("Content-Security-Policy", CONTENT_SECURITY_POLICY)
        response.setdefault("Cache-Control", "private, no-store")
        return response

    return middleware


def download(file: IO[bytes], filename: str) -> FileResponse:
    """Stored files leave only as downloads, so that an uploaded page can never run as one of ours."""
    # With its real type, a stored script could be loaded by a page under `script-src 'self'`.
    response = FileResponse(file, as_attachment=True, filename=filename, content_type="application/octet-stream")
    response["Content-Security-Policy"] = "default-src 'none'; sandbox"
    return response


class CommonExceptForProbes(CommonMiddleware):
    """A load balancer names the process by an IP address, which nobody can list in CREWKEEP_ALLOWED_HOSTS."""

    def process_request(self, request: HttpRequest) -> HttpResponsePermanentRedirect | None:
        return None if request.path_info.removeprefix("/") in settings.PROBES else super().process_request(request)
