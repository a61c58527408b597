"""Refuses a body by its declared size, before anything parses it."""

from typing import Any

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.utils.deprecation import MiddlewareMixin
from django.utils.translation import gettext as _

from project.web.guards.refusals import is_for_api, refuse


class BodyLimit(MiddlewareMixin):
    # A view hook, so that the user is known, and listed before the CSRF check, which reads the body.
    def process_view(self, request: HttpRequest, *view: Any) -> HttpResponse | None:
        declared = request.headers.get("Content-Length", "")
        size = int(declared) if declared.isdecimal() else 0
        if size <= settings.CREWKEEP_MAX_BODY_MB * 2**20:
            return None
        setting = "CREWKEEP_MAX_UPLOAD_MB" if may_upload(request) else "CREWKEEP_MAX_BODY_MB"
        return refuse(request, 413, too_large(setting)) if size > getattr(settings, setting) * 2**20 else None


def may_upload(request: HttpRequest) -> bool:
    if request.content_type != "multipart/form-data":
        return False
    if is_for_api(request):
        # The API checks the token before it reads the body.
        return request.resolver_match is not None and request.resolver_match.url_name == "documents"
    return request.user.is_staff


def too_large(setting: str) -> str:
    values = {"size": getattr(settings, setting), "setting": setting}
    return _("The request is larger than the %(size)d MB that %(setting)s allows.") % values
