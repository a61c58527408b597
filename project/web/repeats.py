"""A form acts once, however often it is sent: on the chat page and in the admin, with nothing to add to a form.

Django masks the CSRF token afresh for each page that it draws. The token and the values together therefore name one
filling-in of one form, and a second click or a reload sends exactly those again.

A view that redirects has acted, and a repeat is sent to the same place. Any other response, such as a form with its
errors, has not, unless the view marks it with `acted`.
"""

import hashlib
import time
from collections.abc import Callable
from contextlib import suppress
from datetime import timedelta
from typing import Any, TypeVar, cast
from urllib.parse import urljoin, urlsplit

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.models import User
from django.core.files.uploadedfile import UploadedFile
from django.db.models import QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBase, HttpResponseRedirect
from django.utils import timezone
from django.utils.crypto import salted_hmac
from django.utils.deprecation import MiddlewareMixin
from django.utils.translation import gettext as _

from memory.database import OUTAGES
from project.server.refusals import refuse, unavailable
from project.web.models import Submission

Response = TypeVar("Response", bound=HttpResponseBase)

# How long a repeat waits for the first request to end.
PATIENCE_SECONDS = 20
CLAIMED = "crewkeep.submission"


def acted(response: Response, *, then: str) -> Response:
    """Mark a page that shows the result of an action in place of a redirect. A repeat is sent to `then`."""
    response["Content-Location"] = then
    return response


class ActOnce(MiddlewareMixin):
    def process_view(self, request: HttpRequest, view: Callable[..., Any], *arguments: Any) -> HttpResponse | None:
        if request.method != "POST" or getattr(view, "csrf_exempt", False) or "csrfmiddlewaretoken" not in request.POST:
            return None
        try:
            return claim_or_replay(request) if request.user.is_authenticated else None
        except OUTAGES:
            return unavailable(request)

    def process_response(self, request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
        if key := request.META.get(CLAIMED):
            # The person must still learn what the view did. The claim stays, so a repeat is refused.
            with suppress(*OUTAGES):
                settle(Submission.objects.filter(key=key), request, response)
        return response


def claim_or_replay(request: HttpRequest) -> HttpResponse | None:
    """None lets the view act."""
    user, key = cast(User, request.user), key_of(request)
    deadline = time.monotonic() + PATIENCE_SECONDS
    # A login changes the CSRF token, so no form can be sent for longer than a login lasts.
    user.submissions.filter(created_at__lt=timezone.now() - timedelta(seconds=settings.SESSION_COOKIE_AGE)).delete()
    while True:
        submission, is_first = user.submissions.get_or_create(key=key)
        if is_first:
            request.META[CLAIMED] = key
            return None
        if submission.location:
            messages.info(request, _("That was sent already, so it was not done a second time."))
            return HttpResponseRedirect(submission.location)
        if time.monotonic() > deadline:
            return refuse(request, 409, _("That was sent already, and has not ended yet. Reload in a moment."))
        time.sleep(0.1)


def settle(submission: QuerySet[Submission], request: HttpRequest, response: HttpResponseBase) -> None:
    location = response.get("Location") or response.get("Content-Location")
    if location is None:
        submission.delete()
        return
    # A query may hold words that were searched for, which would outlive their forgetting here.
    submission.update(location=urlsplit(urljoin(request.path, location))._replace(query="").geturl())


def key_of(request: HttpRequest) -> str:
    files = [(name, [(file.name, digest_of(file)) for file in each]) for name, each in request.FILES.lists()]
    sent = (request.user.pk, request.get_full_path(), list(request.POST.lists()), files)
    return salted_hmac(__name__, ascii(sent), algorithm="sha256").hexdigest()


def digest_of(file: UploadedFile) -> str:
    digest = hashlib.sha256()
    for chunk in file.chunks():
        digest.update(chunk)
    file.seek(0)
    return digest.hexdigest()
