import gettext
import re
import shutil
import subprocess
from pathlib import Path

from django.core.management import call_command

import project.web

CATALOGUE = Path("locale/zh_Hans/LC_MESSAGES/django")
APP = Path(project.web.__file__).parent


def entries(path):
    with path.open("rb") as file:
        return {key: text for key, text in gettext.GNUTranslations(file)._catalog.items() if key}


def test_every_text_is_translated_and_the_compiled_catalogue_is_current(program, tmp_path, monkeypatch):
    msgfmt = program("msgfmt")
    monkeypatch.chdir(shutil.copytree(APP, tmp_path / "web"))

    call_command("makemessages", locale=["zh_Hans"], no_wrap=True, verbosity=0)
    subprocess.run([msgfmt, "--check-format", "--output-file", "new.mo", f"{CATALOGUE}.po"], check=True)

    texts = re.findall(r'^msgid ".+"', CATALOGUE.with_suffix(".po").read_text(encoding="utf-8"), re.MULTILINE)
    assert len(entries(Path("new.mo"))) == len(texts)
    assert entries(Path("new.mo")) == entries(APP / f"{CATALOGUE}.mo")


def test_the_browser_chooses_the_language_until_the_person_does(visitor):
    chinese = {"Accept-Language": "zh-CN,zh;q=0.9"}
    assert "你想了解什么" in visitor.get("/", headers=chinese).text

    visitor.post("/language/", {"language": "en"})

    assert "What would you like to know" in visitor.get("/", headers=chinese).text
