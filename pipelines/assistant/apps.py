from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class AssistantConfig(AppConfig):
    name = "pipelines.assistant"
    verbose_name = _("Policy assistant")
