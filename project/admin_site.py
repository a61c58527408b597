"""The admin site itself. It stands apart from `project.admin`, which commands need not import."""

from functools import partial, wraps
from typing import Any

from django.contrib import admin
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.core.exceptions import BadRequest, ValidationError
from django.http import HttpRequest, QueryDict
from django.template.response import TemplateResponse
from django.utils.http import urlencode
from django.utils.translation import gettext_lazy as _

from memory.text import storable_json
from project.admin_links import without_dead_links

# The menu's sections in order, each with the apps that it lists. The first of them gives its name.
SECTIONS = [
    ["memory", "learning"],
    ["knowledge"],
    ["pipelines", "artifacts", "reminders"],
    ["auth"],
    ["project", "archive", "webhooks"],
    ["django_celery_beat"],
]


class Site(admin.AdminSite):
    site_header = site_title = "Crewkeep"
    index_title = _("Overview")
    index_template = "admin/crewkeep/overview.html"

    def admin_view(self, view: Any, cacheable: bool = False) -> Any:
        @wraps(view)
        def checked(request: HttpRequest, *args: Any, **kwargs: Any) -> Any:
            clean_query(request)
            check_selection(request)
            response = view(request, *args, **kwargs)
            if isinstance(response, TemplateResponse):
                response.add_post_render_callback(partial(mend_links, request))
            return response

        return super().admin_view(checked, cacheable)

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        apps = {app["app_label"]: app for app in super().get_app_list(request, app_label)}
        sections = [[apps.pop(label) for label in section if label in apps] for section in SECTIONS]
        merged = [each[0] | {"models": [model for app in each for model in app["models"]]} for each in sections if each]
        return [*merged, *apps.values()]


def mend_links(request: HttpRequest, response: TemplateResponse) -> None:
    response.content = without_dead_links(request, response.content.decode())


def clean_query(request: HttpRequest) -> None:
    """Filters pass their text to the database as it is, and PostgreSQL refuses NUL."""
    request.GET = QueryDict(urlencode(storable_json(dict(request.GET.lists())), doseq=True))


def check_selection(request: HttpRequest) -> None:
    """Django passes the ids of an action's rows to the database unchecked."""
    if pages := getattr(request.resolver_match and request.resolver_match.func, "model_admin", None):
        try:
            for id in request.POST.getlist(ACTION_CHECKBOX_NAME):
                pages.opts.pk.clean(id, None)
        except ValidationError as error:
            raise BadRequest("A selected row has a malformed id.") from error
