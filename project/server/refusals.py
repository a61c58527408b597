"""Every failed request ends here, and is answered in the form that its caller expects.

The API gets JSON of one shape, the OpenAI endpoint and MCP get the errors of their protocols, and people get a page.
"""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from typing import Any

from django.conf import settings
from django.core.exceptions import DisallowedHost, RequestDataTooBig, TooManyFilesSent
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.template.loader import render_to_string
from django.utils.deprecation import MiddlewareMixin
from django.utils.translation import gettext_lazy as _

from memory.database import OUTAGES
from memory.errors import Conflict, CrewkeepError, Forbidden, InvalidInput, NotFound, TooLarge, Unavailable
from project.server.rates import RateLimited

logger = logging.getLogger(__name__)

# Subclasses come before their bases.
STATUSES = {
    RateLimited: 429,
    TooLarge: 413,
    InvalidInput: 422,
    Forbidden: 403,
    NotFound: 404,
    Conflict: 409,
    Unavailable: 503,
}
# For each status, the API's code and a page's heading.
REASONS = {
    400: ("bad_request", _("The request could not be read")),
    401: ("unauthorized", _("Please log in")),
    403: ("forbidden", _("That is not allowed")),
    404: ("not_found", _("There is nothing here")),
    405: ("method_not_allowed", _("That is not allowed")),
    409: ("conflict", _("That cannot be done now")),
    413: ("too_large", _("That is too large")),
    422: ("invalid", _("That cannot be used")),
    429: ("rate_limited", _("Too many attempts")),
    500: ("server_error", _("Something went wrong")),
    503: ("unavailable", _("A service is unavailable")),
}
# The protocol's codes for a body that cannot be parsed and for an internal error. All else is its "server error".
JSON_RPC_CODES = {400: -32700, 500: -32603}
OPENAI_TYPES = {429: "rate_limit_error"}
OPENAI_CODES = {401: "invalid_api_key", 429: "rate_limit_exceeded"}


@dataclass(frozen=True)
class WrongField:
    field: str
    message: str


@dataclass(frozen=True)
class Problem:
    code: str
    message: str
    fields: Sequence[WrongField] = field(default_factory=list)


@dataclass(frozen=True)
class Refusal:
    error: Problem


def refuse(request: HttpRequest, status: int, message: object) -> HttpResponse:
    return refuse_path(request.path_info, status, message)


def refuse_path(path: str, status: int, message: object) -> HttpResponse:
    """In the form that those who call this address expect."""
    if path.startswith("/api/"):
        return refusal(status, str(message))
    if path.startswith("/v1/"):
        return openai_refusal(status, str(message))
    if path.rstrip("/") == "/mcp":
        error = {"code": JSON_RPC_CODES.get(status, -32000), "message": str(message), "data": REASONS[status][0]}
        return JsonResponse({"jsonrpc": "2.0", "id": None, "error": error}, status=status)
    # Rendered without the request, whose user is in a database that may be down.
    context = {"status": status, "heading": REASONS[status][1], "message": message}
    return HttpResponse(render_to_string("web/refusal.html", context), status=status)


def refusal(status: int, message: str, fields: Sequence[WrongField] = ()) -> JsonResponse:
    return JsonResponse(asdict(problem(status, message, fields)), status=status)


def problem(status: int, message: str, fields: Sequence[WrongField] = ()) -> Refusal:
    return Refusal(Problem(REASONS[status][0], message, fields))


def openai_refusal(status: int, message: str, *, code: str = "", param: str | None = None) -> JsonResponse:
    return JsonResponse(openai_error(status, message, code=code, param=param), status=400 if status == 422 else status)


def openai_error(status: int, message: str, *, code: str = "", param: str | None = None) -> dict[str, object]:
    kind = "server_error" if status >= 500 else OPENAI_TYPES.get(status, "invalid_request_error")
    code = code or OPENAI_CODES.get(status) or REASONS[status][0]
    return {"error": {"message": message, "type": kind, "param": param, "code": code}}


class ExplainFailures(MiddlewareMixin):
    def process_exception(self, request: HttpRequest, error: Exception) -> HttpResponse | None:
        if isinstance(error, OUTAGES):
            error = Unavailable(f"The database failed: {error}")
        return explain(request, error) if isinstance(error, CrewkeepError) else None

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        if response.status_code != 405:
            return response
        explained = refuse(request, 405, _("This address takes %(methods)s.") % {"methods": response["Allow"]})
        explained["Allow"] = response["Allow"]
        return explained


def explain(request: HttpRequest, error: CrewkeepError) -> HttpResponse:
    if isinstance(error, NotFound) and not is_for_api(request):
        return not_found(request, error)
    if isinstance(error, Unavailable):
        # The cause names servers and buckets, which are the operator's business.
        logger.error("%s", error)
        return unavailable(request)
    response = refuse(request, _status_of(error), error)
    if isinstance(error, RateLimited):
        response["Retry-After"] = error.seconds
    return response


def _status_of(error: CrewkeepError) -> int:
    return next((status for kind, status in STATUSES.items() if isinstance(error, kind)), 409)


class BodyLimit(MiddlewareMixin):
    """Refuses a body by its declared size, before anything parses it."""

    # A view hook, so that the user is known, and listed before the CSRF check, which reads the body.
    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponse | None:
        declared = request.headers.get("Content-Length", "")
        size = int(declared) if declared.isdecimal() else 0
        if size <= settings.CREWKEEP_MAX_BODY_MB * 2**20:
            return None
        setting = "CREWKEEP_MAX_UPLOAD_MB" if _may_upload(request) else "CREWKEEP_MAX_BODY_MB"
        return refuse(request, 413, too_large(setting)) if size > getattr(settings, setting) * 2**20 else None


def _may_upload(request: HttpRequest) -> bool:
    if request.content_type != "multipart/form-data":
        return False
    if is_for_api(request):
        # The API checks the token before it reads the body.
        return request.resolver_match is not None and request.resolver_match.url_name == "documents"
    return request.user.is_staff


def too_large(setting: str) -> str:
    values = {"size": getattr(settings, setting), "setting": setting}
    return _("The request is larger than the %(size)d MB that %(setting)s allows.") % values


def is_for_api(request: HttpRequest) -> bool:
    return request.path_info.startswith("/api/")


def bad_request(request: HttpRequest, exception: Exception) -> HttpResponse:
    if isinstance(exception, DisallowedHost):
        return refuse(request, 400, _("This host name is not in CREWKEEP_ALLOWED_HOSTS."))
    if isinstance(exception, RequestDataTooBig):
        return refuse(request, 413, _("The form holds more text than CREWKEEP_MAX_BODY_MB allows."))
    if isinstance(exception, TooManyFilesSent):
        words = _("Nothing was uploaded. Go back, and choose up to %(most)s files at a time.")
        return refuse(request, 413, words % {"most": settings.DATA_UPLOAD_MAX_NUMBER_FILES})
    return refuse(request, 400, _("It is malformed, or it has too many fields or files."))


def forbidden(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refuse(request, 403, _("Your account lacks the permission for this."))


def stale_form(request: HttpRequest, reason: str = "") -> HttpResponse:
    return refuse(request, 403, _("The form has expired. Go back, reload the page and send it again."))


def not_found(request: HttpRequest, exception: Exception) -> HttpResponse:
    return refuse(request, 404, _("It does not exist, or it is not yours to see."))


def unavailable(request: HttpRequest) -> HttpResponse:
    return refuse(request, 503, _("Try again in a moment. The server's log names the cause."))


def server_error(request: HttpRequest) -> HttpResponse:
    return refuse(request, 500, _("The fault is on the server, and its log has the details."))
