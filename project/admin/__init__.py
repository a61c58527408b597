"""The admin. It is in the top package because most pages span several: a transcript is in SQL and the archive."""

from django.contrib import admin
from django.utils.translation import gettext_lazy as _

from project.admin import (  # noqa: F401
    archives,
    conversations,
    crews,
    documents,
    facts,
    jobs,
    maintenance,
    memory,
    people,
    runs,
    schedules,
    uploads,
)

admin.site.site_header = admin.site.site_title = "Crewkeep"
admin.site.index_title = _("Overview")
admin.site.index_template = "admin/crewkeep/overview.html"
