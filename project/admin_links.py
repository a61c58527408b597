"""Keeps the admin from offering a link that its reader cannot follow.

Templates and columns link freely, and so do Django's own read-only fields. Once a page is drawn, each link to another
page of the admin is checked as that page would check it. One that would be refused becomes plain text, or is left out
if it has the class `action`, as a verb that leads nowhere says nothing.
"""

import html
import re
from collections import defaultdict
from contextlib import suppress
from dataclasses import dataclass
from typing import Any
from urllib.parse import unquote, urlsplit

from django.contrib.admin import ModelAdmin
from django.contrib.admin import utils as admin_utils
from django.core.exceptions import ValidationError
from django.http import HttpRequest
from django.urls import Resolver404, resolve

# Text from users is escaped by now, so only our own markup can match.
LINK = re.compile(r'<a (?P<before>[^<>]*)href="(?P<url>/[^"]*)"(?P<after>[^<>]*)>(?P<text>.*?)</a>', re.DOTALL)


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


def without_dead_links(request: HttpRequest, page: str) -> str:
    targets = {link["url"]: _target(link["url"]) for link in LINK.finditer(page)}
    live = _reachable(request, set(filter(None, targets.values())))

    def mend(link: re.Match[str]) -> str:
        target = targets[link["url"]]
        if target is None or target in live:
            return link[0]
        return "" if 'class="action"' in link["before"] + link["after"] else link["text"]

    return LINK.sub(mend, page)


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
