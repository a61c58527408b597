from django.apps import AppConfig
from django.core import checks
from django.utils.translation import gettext_lazy as _

from memory.knowledge.checks import check_embedder


class KnowledgeConfig(AppConfig):
    name = "memory.knowledge"
    verbose_name = _("Knowledge base")

    def ready(self) -> None:
        checks.register(check_embedder, "crewkeep")
