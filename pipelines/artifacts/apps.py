from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class ArtifactsConfig(AppConfig):
    name = "pipelines.artifacts"
    verbose_name = _("Files")
