"""CrewAI projects and Python packages, written to a folder."""

import json
import os
import subprocess
import sys
import textwrap
import zipfile
from pathlib import Path

AGENT = {"role": "Clerk", "goal": "Work.", "backstory": "Careful."}
TASK = {"name": "write", "description": "Write on {topic}.", "expected_output": "Text.", "agent": "clerk"}
HEADER = """import os
from crewai import *
from crewai.flow import *
from crewai.tools import tool
from tests.support.shapes import *
"""


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return folder


def code(text):
    """A module that may use all of CrewAI and of `shapes.py`."""
    return HEADER + textwrap.dedent(text)


def json_project(folder, agent=AGENT, **crew):
    definition = {"name": "mine", "agents": ["clerk"], "tasks": [TASK]} | crew
    return write(folder, {"crew.jsonc": definition, "agents/clerk.jsonc": agent})


def crewai_create(folder, *arguments):
    # CREWAI_DMN answers the JSON form's questions with their defaults.
    answers = "1" if arguments == ("crew",) else "0"
    env = os.environ | {"HOME": str(folder), "CREWAI_DMN": answers, "CREWAI_DISABLE_VERSION_CHECK": "1"}
    command = [
        Path(sys.executable).with_name("crewai"),
        "create",
        arguments[0],
        "fresh",
        "--skip-provider",
        *arguments[1:],
    ]
    subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return folder / "fresh"


class Packages:
    """A folder of wheels, which stands for the package index."""

    def __init__(self, folder):
        self.folder = folder / "wheels"
        self.folder.mkdir()
        self.environment = {"UV_FIND_LINKS": str(self.folder), "UV_OFFLINE": "1", "UV_CACHE_DIR": str(folder / "uv")}

    def publish(self, name, version, needs=()):
        module = name.replace("-", "_")
        info = f"{module}-{version}.dist-info"
        lines = [
            "Metadata-Version: 2.1",
            f"Name: {name}",
            f"Version: {version}",
            *(f"Requires-Dist: {n}" for n in needs),
        ]
        with zipfile.ZipFile(self.folder / f"{module}-{version}-py3-none-any.whl", "w") as wheel:
            wheel.writestr(f"{module}.py", f"VERSION = {version!r}\n")
            wheel.writestr(f"{info}/METADATA", "\n".join(lines) + "\n")
            wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n")
            wheel.writestr(f"{info}/RECORD", "")
