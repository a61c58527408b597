"""The admin site: its menu, and the checks around each of its pages.

Templates, columns and Django's own read-only fields link freely. Once a page is drawn, the site removes the links that
its reader could not follow. This module stands apart from `project.admin`, which commands need not import.
"""

import html
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from functools import partial, wraps
from typing import Any
from urllib.parse import unquote, urlsplit

from django.contrib import admin
from django.contrib.admin import ModelAdmin
from django.contrib.admin import utils as admin_utils
from django.contrib.admin.helpers import ACTION_CHECKBOX_NAME
from django.core.exceptions import BadRequest, ValidationError
from django.http import HttpRequest, QueryDict
from django.template.response import TemplateResponse
from django.urls import Resolver404, resolve, reverse
from django.utils.http import urlencode
from django.utils.translation import gettext_lazy as _

from memory.text import storable_json
from project.web.repeats import acted

# Text from users is escaped by now, so only our own markup can match.
LINK = re.compile(r'<a (?P<before>[^<>]*)href="(?P<url>/[^"]*)"(?P<after>[^<>]*)>(?P<text>.*?)</a>', re.DOTALL)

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
            _clean_query(request)
            _check_selection(request)
            response = view(request, *args, **kwargs)
            if isinstance(response, TemplateResponse):
                response.add_post_render_callback(partial(_mend_links, request))
                # A pop-up that has saved answers with a page that closes it, and not with a redirect.
                if "popup_response_data" in (response.context_data or {}):
                    return acted(response, then=reverse("admin:index"))
            return response

        return super().admin_view(checked, cacheable)

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        apps = {app["app_label"]: app for app in super().get_app_list(request, app_label)}
        sections = [[apps.pop(label) for label in section if label in apps] for section in SECTIONS]
        merged = []
        for section in filter(None, sections):
            models = [model for app in section for model in app["models"]]
            merged.append(section[0] | {"models": models})
        return [*merged, *apps.values()]


def _clean_query(request: HttpRequest) -> None:
    """Filters pass their text to the database as it is, and PostgreSQL refuses NUL."""
    request.GET = QueryDict(urlencode(storable_json(dict(request.GET.lists())), doseq=True))


def _check_selection(request: HttpRequest) -> None:
    """Django passes the ids of an action's rows to the database unchecked."""
    view = request.resolver_match.func if request.resolver_match else None
    pages = getattr(view, "model_admin", None)
    if pages is None:
        return
    try:
        for id in request.POST.getlist(ACTION_CHECKBOX_NAME):
            pages.opts.pk.clean(id, None)
    except ValidationError as error:
        raise BadRequest("A selected row has a malformed id.") from error


def _mend_links(request: HttpRequest, response: TemplateResponse) -> None:
    response.content = _without_dead_links(request, response.content.decode())


def _without_dead_links(request: HttpRequest, page: str) -> str:
    """Check each link to another page of the admin as that page would check it.

    A link that would be refused becomes plain text. One with the class `action` is left out, since a verb that leads
    nowhere says nothing.
    """
    targets = {link["url"]: _target(link["url"]) for link in LINK.finditer(page)}
    live = _reachable(request, set(filter(None, targets.values())))

    def mend(link: re.Match[str]) -> str:
        target = targets[link["url"]]
        if target is None or target in live:
            return link[0]
        return "" if 'class="action"' in link["before"] + link["after"] else link["text"]

    return LINK.sub(mend, page)


@dataclass(frozen=True)
class Target:
    pages: ModelAdmin
    view: Any
    id: str | None

    def is_permitted(self, request: HttpRequest) -> bool:
        if page := getattr(self.view, "page", None):
            return page.opens(self.pages, request)
        if self.view.__name__ == "add_view":
            return self.pages.has_add_permission(request)
        return self.pages.has_view_or_change_permission(request)


def _target(url: str) -> Target | None:
    try:
        match = resolve(unquote(urlsplit(html.unescape(url)).path))
    except Resolver404:
        return None
    pages = getattr(match.func, "model_admin", None)
    return Target(pages, match.func, match.kwargs.get("object_id")) if pages else None


def _reachable(request: HttpRequest, targets: set[Target]) -> set[Target]:
    permitted = {target for target in targets if target.is_permitted(request)}
    wanted = defaultdict(set)
    for target in permitted:
        if target.id and not _is_listed_here(request, target):
            wanted[target.pages].add(target)
    for pages, rows in wanted.items():
        permitted -= rows - _existing(request, pages, rows)
    return permitted


def _is_listed_here(request: HttpRequest, target: Target) -> bool:
    view = request.resolver_match.func if request.resolver_match else None
    return getattr(view, "model_admin", None) is target.pages and getattr(view, "__name__", "") == "changelist_view"


def _existing(request: HttpRequest, pages: ModelAdmin, targets: set[Target]) -> set[Target]:
    """A row may have been forgotten since, or be hidden from this reader."""
    keys = {}
    for target in targets:
        with suppress(ValidationError):
            keys[target] = pages.opts.pk.to_python(admin_utils.unquote(str(target.id)))
    rows = pages.get_queryset(request).prefetch_related(None).filter(pk__in=set(keys.values()))
    found = set(rows.values_list("pk", flat=True))
    return {target for target, key in keys.items() if key in found}
