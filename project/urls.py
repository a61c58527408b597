from django.contrib import admin
from django.urls import include, path
from django.views.i18n import set_language

from project.server import refusals

admin.autodiscover()

urlpatterns = [
    path("admin/", admin.site.urls),
    path("api/v1/", include("project.api.urls")),
    path("v1/", include("project.completions")),
    path("language/", set_language, name="set_language"),
    path("", include("project.mcp.urls")),
    path("", include("project.health.views")),
    path("", include("project.web.urls")),
]

handler400 = refusals.bad_request
handler403 = refusals.forbidden
handler404 = refusals.not_found
handler500 = refusals.server_error
