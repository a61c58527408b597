"""What the pages of a person who has logged in have in common."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from django.contrib.auth.models import User
from django.contrib.auth.views import redirect_to_login
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponseBase
from django.urls import reverse
from django.utils.http import url_has_allowed_host_and_scheme
from django.views.decorators.http import require_http_methods

from memory.errors import Conflict, InvalidInput
from pipelines.reminders.schedule import note_zone
from project.phrases import translated
from project.server.rates import count_request

View = Callable[..., HttpResponseBase]

PAGE_SIZE = 30


class PersonalRequest(HttpRequest):
    user: User


def personal(*methods: str) -> Callable[[View], View]:
    """A view of the user's own data, which takes these methods and counts towards their rate limit."""

    def decorate(view: View) -> View:
        checked = require_http_methods([*methods, "HEAD"] if "GET" in methods else list(methods))(view)

        @wraps(view)
        def guarded(request: PersonalRequest, **arguments: Any) -> HttpResponseBase:
            if not request.user.is_authenticated:
                # The login ends in a GET, which the address of a button does not take.
                return redirect_to_login(request.get_full_path() if "GET" in methods else previous_page(request))
            count_request("page", request.user.pk)
            if is_visit(request):
                note_zone(user=request.user, name=request.COOKIES.get("zone", ""))
            return checked(request, **arguments)

        return guarded

    return decorate


def is_visit(request: HttpRequest) -> bool:
    """Whether a person has opened this page. Its script also fetches pages, which nobody may be looking at."""
    return request.method == "GET" and "X-Requested-With" not in request.headers


def previous_page(request: HttpRequest) -> str:
    referrer = request.headers.get("Referer", "")
    return referrer if url_has_allowed_host_and_scheme(referrer, request.get_host()) else reverse("web:home")


def posted(request: PersonalRequest) -> Any:
    """The data for a form, which is None, and leaves the form unbound, unless it was sent."""
    return request.POST if request.method == "POST" else None


@contextmanager
def errors_on(form: BaseForm) -> Iterator[None]:
    """Show a refusal beside the form, so that what was typed is not lost."""
    try:
        yield
    except (InvalidInput, Conflict) as error:
        form.add_error(None, translated(error))


def page_of(request: PersonalRequest, rows: QuerySet[Any]) -> Page[Any]:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))
