from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class ArchiveConfig(AppConfig):
    name = "archive"
    verbose_name = _("Archive")

    def ready(self) -> None:
        from archive import forgetting, history
        from memory.chats.signals import kept_elsewhere, said_elsewhere
        from memory.facts.forgetting import is_archived
        from pipelines.learning.forgetting import forgotten_in_runs

        kept_elsewhere.connect(history.already_archived)
        said_elsewhere.connect(history.only_in_archive)
        is_archived.connect(forgetting.is_archived)
        forgotten_in_runs.connect(forgetting.forget_in_archive)
