"""The sentences that pages translate. A blank whose name starts with `phrase` is translated in turn."""

from django.utils.translation import gettext_noop as _

# Advice for the command line, and what a page says in its place.
FOR_PAGES = {
    "Run `crewkeep reindex`.": _("Choose Reindex under Index updates."),
}

SENTENCES = (_("The file is empty."),)
