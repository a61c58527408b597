"""The client's wheel, installed with nothing of the server's."""

import shutil
import subprocess
import sys
import sysconfig
import venv
from importlib import metadata

import pytest
from packaging.requirements import Requirement

from tests.support.chat_server import ToolCall
from tests.support.http import HANDBOOK, QUOTE
from tests.support.installation import ROOT

STOCK_CREW = """
import os, sys
from crewai import LLM, Agent, Crew, Task
from crewkeep_client.crewai import CrewkeepMemory, PolicySearchTool

llm = LLM(model="openai/scripted", base_url=os.environ["SCRIPTED_URL"], api_key="none")
agent = Agent(role="Clerk", goal="Help", backstory="Careful.", llm=llm, tools=[PolicySearchTool()])
task = Task(description=sys.argv[1], expected_output="One line.", agent=agent)
Crew(agents=[agent], tasks=[task], memory=CrewkeepMemory()).kickoff()
"""


def needed_by(requirements):
    for requirement in map(Requirement, requirements or []):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield metadata.distribution(requirement.name)
            yield from needed_by(metadata.requires(requirement.name))


@pytest.fixture
def environment(tmp_path):
    """An empty one, with the wheel and links to what the wheel says that it needs."""
    source, folder = tmp_path / "source", tmp_path / "venv"
    shutil.copytree(ROOT / "client", source, ignore=shutil.ignore_patterns("__pycache__", "build", "*.egg-info"))
    subprocess.run([sys.executable, "-m", "build", "-w", "--no-isolation"], cwd=source, check=True, capture_output=True)
    venv.create(folder, symlinks=True)
    pip = [sys.executable, "-m", "pip", "--python", folder / "bin/python", "install", "--no-deps", "--no-index"]
    subprocess.run([*pip, *source.glob("dist/*.whl")], check=True, capture_output=True)
    packages = next(folder.glob("lib/*/site-packages"))
    [client] = metadata.distributions(path=[str(packages)])
    assert {Requirement(each).name for each in client.requires if "extra" not in each} == {"httpx", "pydantic"}
    tops = {path.parts[0]: each for each in needed_by(client.requires) for path in each.files}
    for top in tops.keys() - {"..", "__pycache__"}:
        (packages / top).symlink_to(tops[top].locate_file(top))
    return folder


def test_it_works_alone_and_a_stock_crew_recalls_what_an_earlier_process_told_it(environment, crewkeep, chat_model):
    (crewkeep.folder / "handbook.md").write_text(HANDBOOK)
    crewkeep.run("ingest", "handbook.md")
    tokens = {name: crewkeep.json("token", "--user", name)["token"] for name in ("alice", "bob")}
    env = crewkeep.env | {"CREWKEEP_URL": crewkeep.serve().url, "SCRIPTED_URL": chat_model.url}

    def run(user, code, *arguments):
        command = [environment / "bin/python", "-I", "-c", code, *arguments]
        done = subprocess.run(command, env=env | {"CREWKEEP_TOKEN": tokens[user]}, capture_output=True, text=True)
        assert done.returncode == 0, done.stderr

    run("alice", "from crewkeep_client import Crewkeep; Crewkeep().remember('My locker is on the third floor')")
    run("bob", "from crewkeep_client import Crewkeep; Crewkeep().remember('My locker is number 9999')")
    # CrewAI is borrowed as a plain path, which leaves out an editable install of the checkout.
    (next(environment.glob("lib/*/site-packages")) / "borrowed.pth").write_text(sysconfig.get_path("purelib"))
    search = ToolCall("search_policies", {"query": "annual leave"})
    chat_model.default = lambda request: "Noted." if request.tool_results else search
    run("alice", STOCK_CREW, "Note that my locker is number 4417.")
    run("alice", STOCK_CREW, "Where is my locker, and which is it?")

    last = chat_model.requests[-1]
    assert [words in last.text for words in ("4417", "third floor", "9999")] == [True, True, False]
    assert QUOTE in last.tool_results[0]
