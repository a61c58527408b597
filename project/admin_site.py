"""The admin site itself. It stands apart from `project.admin`, which commands need not import."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.translation import gettext_lazy as _

# The menu's sections in order, each with the apps that it lists. The first of them gives its name.
SECTIONS = [
    ["memory", "learning"],
    ["knowledge"],
    ["pipelines", "artifacts", "reminders"],
    ["auth"],
    ["project", "archive"],
    ["django_celery_beat"],
]


class Site(admin.AdminSite):
    site_header = site_title = "Crewkeep"
    index_title = _("Overview")
    index_template = "admin/crewkeep/overview.html"

    def get_app_list(self, request: HttpRequest, app_label: str | None = None) -> list[Any]:
        apps = {app["app_label"]: app for app in super().get_app_list(request, app_label)}
        sections = [[apps.pop(label) for label in section if label in apps] for section in SECTIONS]
        merged = [each[0] | {"models": [model for app in each for model in app["models"]]} for each in sections if each]
        return [*merged, *apps.values()]
