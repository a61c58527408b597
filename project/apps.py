from django.apps import AppConfig
from django.contrib.admin import apps as admin_apps
from django.db.models.signals import post_migrate
from django.utils.translation import gettext_lazy as _


class ProjectConfig(AppConfig):
    default = True
    name = "project"
    verbose_name = _("Operations")

    def ready(self) -> None:
        from project import checks  # noqa: F401
        from project.schedule.routines import install_after_migrate

        post_migrate.connect(install_after_migrate, sender=self)


class AdminConfig(admin_apps.SimpleAdminConfig):
    default_site = "project.admin_site.Site"
