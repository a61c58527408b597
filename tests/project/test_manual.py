"""The manual and the translations keep up with the code."""

import gettext
import io
import re
import shlex
import subprocess

from django.core.management import CommandError, get_commands, load_command_class

from project.settings.environment import env
from tests.support.installation import ROOT

PAGES = {path: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}


def settings_in(text):
    return set(re.findall(r"CREWKEEP_[A-Z0-9_]+", text))


def test_every_setting_is_listed_and_no_page_names_another():
    assert settings_in(PAGES[ROOT / "docs/settings.md"]) == settings_in(" ".join(PAGES.values())) == env.known


def test_every_command_is_listed():
    own = {name for name, app in get_commands().items() if not app.startswith("django")}

    assert own - set(re.findall(r"`(\w+)", PAGES[ROOT / "docs/commands.md"])) == set()


def test_every_example_command_is_accepted_by_its_parser():
    blocks = re.findall(r"(?s)```.*?```", "\n".join(PAGES.values()))
    examples = re.findall(r"(?m)^ *(?:\$ )?crewkeep (.*?)(?: &)?$", "\n".join(blocks))

    refused = []
    for example in examples:
        name, *arguments = shlex.split(example, comments=True)
        parser = load_command_class(get_commands()[name], name).create_parser("crewkeep", name)
        try:
            parser.parse_args(arguments)
        except CommandError as error:
            refused.append(f"{example}: {error}")

    assert examples
    assert refused == []


def test_every_link_leads_somewhere():
    def anchors(text):
        return {re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in re.findall(r"(?m)^#+ (.*)", text)}

    broken = []
    for page, text in PAGES.items():
        for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
            target = (page.parent / name).resolve() if name else page
            if not target.exists() or (anchor and anchor not in anchors(PAGES[target])):
                broken.append(f"{page.name}: {name}#{anchor}")

    assert broken == []


def test_every_source_file_that_a_page_names_exists():
    paths = re.findall(r"`((?:archive|docker|memory|pipelines|project|tests)/[\w./]+)`", " ".join(PAGES.values()))

    assert paths
    assert [path for path in paths if not (ROOT / path).exists()] == []


def test_the_admins_compiled_catalogue_is_complete_and_current(program):
    source = ROOT / "project/locale/zh_Hans/LC_MESSAGES/django.po"
    compiled = subprocess.run(
        [program("msgfmt"), "--check-format", "--statistics", "-o-", source], capture_output=True, check=True
    )

    def entries(content):
        return gettext.GNUTranslations(io.BytesIO(content))._catalog

    assert len(re.findall(rb"\d+", compiled.stderr)) == 1, compiled.stderr
    assert entries(compiled.stdout) == entries(source.with_suffix(".mo").read_bytes())
