"""The built wheel, installed outside the checkout."""

import shutil
import subprocess
import sys
import sysconfig
import venv
import zipfile

import docx
import pytest

from tests.support.installation import ROOT, Installation

PACKAGES = ("archive", "memory", "pipelines", "project")


@pytest.fixture(scope="module")
def wheel(tmp_path_factory):
    source = tmp_path_factory.mktemp("source")
    for package in PACKAGES:
        shutil.copytree(ROOT / package, source / package, ignore=shutil.ignore_patterns("__pycache__"))
    for name in ("pyproject.toml", "requirements.txt", "README.md"):
        shutil.copy(ROOT / name, source)
    subprocess.run(
        [sys.executable, "-m", "build", "--wheel", "--no-isolation"], cwd=source, check=True, capture_output=True
    )
    return next(source.glob("dist/*.whl"))


@pytest.mark.processes
def test_the_wheel_answers_with_the_right_article_and_holds_every_file(wheel, tmp_path):
    files = {
        path.relative_to(ROOT).as_posix()
        for package in PACKAGES
        for path in (ROOT / package).rglob("*")
        if path.is_file() and path.suffix not in {".pyc", ".po"}
    }
    assert files - set(zipfile.ZipFile(wheel).namelist()) == set()

    environment = tmp_path / "venv"
    venv.create(environment, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", environment / "bin/python", "install", "--no-deps", "--no-index"]
    subprocess.run([*pip, wheel], check=True, capture_output=True)
    # The dependencies are borrowed as a plain path, which leaves out an editable install of the checkout.
    (next(environment.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    crewkeep = Installation(tmp_path / "work")
    crewkeep.program = [environment / "bin/crewkeep"]
    (crewkeep.folder / "project.py").write_text("raise SystemExit('A stray module was imported.')")
    rules = docx.Document()
    rules.add_paragraph("第一条 员工入职时应当签订书面合同。")
    rules.add_paragraph("第二条 三年以上合同的试用期最长为六个月。")
    rules.add_paragraph("第三条 工资在每月十日发放。")
    rules.save(crewkeep.folder / "用工办法.docx")

    crewkeep.run("ingest", "用工办法.docx")
    answer = crewkeep.json("ask", "试用期最长多久？", "--report")

    assert (answer["citations"][0]["document"], answer["citations"][0]["clause"]) == ("用工办法.docx", "第二条")
    assert crewkeep.python("import memory; print(memory.__file__)").startswith(str(environment))
