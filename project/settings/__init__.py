"""Settings come from the environment. Each `CREWKEEP_*` setting has the name of its variable.

`services` says what Crewkeep runs on, `product` how it behaves, and `web` how it is served. `hooks` joins the packages.
"""

import django_stubs_ext

from project.settings.hooks import *
from project.settings.product import *
from project.settings.services import *
from project.settings.web import *

# Lets annotations subscript Django's classes, as in ModelAdmin[Run].
django_stubs_ext.monkeypatch()
