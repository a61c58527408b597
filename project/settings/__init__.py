"""Settings come from the environment. Each `CREWKEEP_*` setting has the name of its variable."""

import django_stubs_ext

from project.settings.archive import *
from project.settings.assistant import *
from project.settings.chats import *
from project.settings.core import *
from project.settings.knowledge import *
from project.settings.memory import *
from project.settings.operations import *
from project.settings.parsing import *
from project.settings.runs import *
from project.settings.services import *
from project.settings.tasks import *
from project.settings.web import *

# Lets annotations subscript Django's classes, as in ModelAdmin[Run].
django_stubs_ext.monkeypatch()
