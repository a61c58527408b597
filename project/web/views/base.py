"""What the pages of a person who has logged in have in common."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

from django.contrib.auth.decorators import login_required
from django.contrib.auth.models import User
from django.core.paginator import Page, Paginator
from django.db.models import QuerySet
from django.forms import BaseForm
from django.http import HttpRequest, HttpResponseBase
from django.views.decorators.http import require_http_methods

from memory.errors import Conflict, InvalidInput
from project.web.guards.rates import count_request

View = Callable[..., HttpResponseBase]

PAGE_SIZE = 30


class Request(HttpRequest):
    user: User


def personal(*methods: str) -> Callable[[View], View]:
    """A view of the user's own data, which takes these methods and counts towards their rate limit."""

    def decorate(view: View) -> View:
        @wraps(view)
        def counted(request: Request, **arguments: Any) -> HttpResponseBase:
            count_request("page", request.user.pk)
            return view(request, **arguments)

        allowed = [*methods, "HEAD"] if "GET" in methods else list(methods)
        return login_required(require_http_methods(allowed)(counted))

    return decorate


def posted(request: Request) -> Any:
    """The data for a form, which is None, and leaves the form unbound, unless it was sent."""
    return request.POST if request.method == "POST" else None


@contextmanager
def errors_on(form: BaseForm) -> Iterator[None]:
    """Show a refusal beside the form, so that what was typed is not lost."""
    try:
        yield
    except (InvalidInput, Conflict) as error:
        form.add_error(None, str(error))


def page_of(request: Request, rows: QuerySet[Any]) -> Page[Any]:
    return Paginator(rows, PAGE_SIZE).get_page(request.GET.get("page"))
