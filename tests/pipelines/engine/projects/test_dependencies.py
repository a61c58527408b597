import shutil

import pytest
from django.core.management import CommandError

from pipelines.engine.projects.dependencies import shared
from pipelines.models import Crew
from tests.support.projects import code, write

MAIN = code("import herd\ncrew = crew_of(step(f'Version{herd.VERSION[0]} it.', worker()))")


def project(folder, *needs, file="pyproject.toml"):
    text = (
        f'[project]\nname = "mine"\nversion = "1"\ndependencies = {list(needs)}'
        if file.endswith("toml")
        else "\n".join(needs)
    )
    return write(folder, {file: text, "main.py": MAIN})


@pytest.mark.slow
def test_each_project_gets_its_own_versions_and_another_worker_installs_the_same(
    command, model, packages, settings, tmp_path
):
    for version in ("1.0", "2.0"):
        packages.publish("herd", version, needs=["dog"])
    packages.publish("dog", "1.0")
    command("add_crew", "old", project(tmp_path / "old", "herd<2", "crewai>=0.100"))
    command("add_crew", "new", project(tmp_path / "new", "# Ours", "HERD  # the latest", "", file="requirements.txt"))
    packages.publish("herd", "3.0")
    shutil.rmtree(settings.CREWKEEP_HOME / "dependencies")

    assert [command("run", name)["output"].split()[0] for name in ("old", "new")] == ["Version1", "Version2"]
    assert Crew.objects.get(name="old").packages == ["dog==1.0", "herd==1.0"]


def test_a_pin_of_crewai_or_of_an_earlier_minor_release_gives_way_with_a_warning(command, model, packages, tmp_path):
    packages.publish("herd", "1.0")
    packages.publish("python-dotenv", shared()["python-dotenv"])

    added = command("add_crew", "mine", project(tmp_path / "mine", "crewai==0.86.0", "python-dotenv==1.0.0", "herd"))

    assert added["packages"] == ["herd==1.0"]
    assert [warning.split(" asks for ")[1].split(". It")[0] for warning in added["warnings"]] == [
        "crewai==0.86.0",
        "python-dotenv==1.0.0",
    ]


@pytest.mark.parametrize(
    ("needs", "cause"),
    [
        ("pydantic<2", r"pydantic<2, which conflicts with the pydantic 2"),
        ("ancient", r"ancient.*pydantic<2"),
        ("nowhere", r"nowhere.? was not found"),
        ("not a name", r"cannot be read"),
    ],
)
def test_what_cannot_be_installed_is_refused_with_the_file_and_the_cause(needs, cause, command, packages, tmp_path):
    packages.publish("ancient", "1.0", needs=["pydantic<2"])
    packages.publish("pydantic", "1.10")

    with pytest.raises(CommandError, match=rf"(?s)mine/pyproject\.toml.*{cause}"):
        command("add_crew", "mine", project(tmp_path / "mine", needs))

    assert not Crew.objects.exists()
