from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class ProjectConfig(AppConfig):
    name = "project"
    verbose_name = _("Operations")

    def ready(self) -> None:
        from project import checks  # noqa: F401
