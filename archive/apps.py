from django.apps import AppConfig
from django.utils.translation import gettext_lazy as _


class ArchiveConfig(AppConfig):
    name = "archive"
    verbose_name = _("Archive")

    def ready(self) -> None:
        from archive import history
        from archive.recalling import ColdMessages
        from memory.chats.signals import kept_elsewhere, said_elsewhere
        from memory.recall.archived import plug_in

        plug_in(ColdMessages())
        kept_elsewhere.connect(history.already_archived)
        said_elsewhere.connect(history.only_in_archive)
