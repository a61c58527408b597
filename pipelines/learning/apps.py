from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class LearningConfig(AppConfig):
    name = "pipelines.learning"
    verbose_name = _("Learning")

    def ready(self) -> None:
        from memory.facts.forgetting import forgotten
        from pipelines.learning.forgetting import on_forgotten

        forgotten.connect(on_forgotten)
