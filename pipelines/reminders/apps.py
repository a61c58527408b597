from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class RemindersConfig(AppConfig):
    name = "pipelines.reminders"
    verbose_name = _("Reminders")
