"""Settings come from the environment. Each `CREWKEEP_*` setting has the name of its variable."""

import django_stubs_ext

from project.settings.hooks import *
from project.settings.product import *
from project.settings.services import *
from project.settings.web import *

# Lets annotations subscript Django's classes, as in ModelAdmin[Run].
django_stubs_ext.monkeypatch()
