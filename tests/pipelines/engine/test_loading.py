import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from django.core.management import CommandError

from pipelines.artifacts.store import read_artifact
from pipelines.models import Crew, Run
from tests.support.chat_server import ToolCall

AGENT = {"role": "Clerk", "goal": "Work.", "backstory": "Careful."}
TASK = {"name": "write", "description": "Write on {topic}.", "expected_output": "Text.", "agent": "clerk"}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
    return folder


def json_project(folder, agent=AGENT, **crew):
    definition = {"name": "mine", "agents": ["clerk"], "tasks": [TASK]} | crew
    return write(folder, {"crew.jsonc": definition, "agents/clerk.jsonc": agent})


def crewai_create(folder, *options):
    # CREWAI_DMN answers the JSON form's questions with their defaults.
    env = os.environ | {"HOME": str(folder), "CREWAI_DMN": "0" if options else "1", "CREWAI_DISABLE_VERSION_CHECK": "1"}
    command = [Path(sys.executable).with_name("crewai"), "create", "crew", "fresh", "--skip-provider", *options]
    subprocess.run(command, cwd=folder, env=env, stdin=subprocess.DEVNULL, capture_output=True, check=True)
    return folder / "fresh"


@pytest.mark.django_db(transaction=True)
def test_a_generated_json_project_runs_without_an_edit(command, model, tmp_path):
    added = command("add_crew", "fresh", crewai_create(tmp_path))

    result = command("run", "fresh")

    assert (result["status"], result["output"].split()[0]) == ("succeeded", "Research")
    assert "stands in" in added["warnings"][0]


def test_a_generated_python_project_runs_without_an_edit(command, model, tmp_path, monkeypatch):
    monkeypatch.chdir(crewai_create(tmp_path, "--classic"))
    added = command("add_crew", "fresh", "fresh.crew:Fresh")
    monkeypatch.chdir(tmp_path)

    result = command("run", "fresh", "--input", "topic=bees", "--input", "current_year=2030")

    assert added["source"] == f"{tmp_path}/fresh/src/fresh/crew.py:Fresh"
    assert (added["inputs"], added["tasks"]) == (["topic", "current_year"], ["research_task", "reporting_task"])
    assert read_artifact(Run.objects.get().artifacts.get(name="report.md")).decode() == result["output"]


def test_a_json_project_keeps_its_default_inputs_and_its_own_tools(command, model, tmp_path):
    folder = json_project(tmp_path, AGENT | {"tools": ["custom:shout", "list_files"]}, inputs={"topic": "bees"})
    shout = "class Shout(BaseTool):\n name: str = 'shout'\n description: str = 'Shout.'\n def _run(self): return 'HEY'"
    write(folder, {"tools/shout.py": f"from crewai.tools import BaseTool\n{shout}"})
    model.script(ToolCall("shout"), lambda request: request.tool_results[0])
    command("add_crew", "mine", folder)

    assert command("run", "mine")["output"] == "HEY"
    assert "Write on bees." in model.requests[0].text
    assert model.requests[0].tools == ["shout", "list_files"]


def test_yaml_may_name_crewkeeps_tools_and_a_classs_hooks_stay_with_its_run(command, add_shape, model, tmp_path):
    code = """
from crewai import Agent, Crew, Task
from crewai.hooks import before_llm_call
from crewai.project import CrewBase, agent, crew, task

@CrewBase
class Mine:
    @before_llm_call
    def sign(self, context):
        context.messages[-1]["content"] += " [signed]"

    @agent
    def clerk(self):
        return Agent(config=self.agents_config["clerk"])

    @task
    def write(self):
        return Task(config=self.tasks_config["write"])

    @crew
    def crew(self):
        return Crew(agents=self.agents, tasks=self.tasks)
"""
    yaml = {"config/agents.yaml": {"clerk": AGENT | {"tools": ["list_files"]}}, "config/tasks.yaml": {"write": TASK}}
    command("add_crew", "mine", f"{write(tmp_path, yaml | {'crew.py': code})}/crew.py:Mine")

    for crew in ("mine", "mine", add_shape("simple")):
        command("run", crew, "--input", "topic=bees")

    assert model.requests[0].tools == ["list_files"]
    assert [request.text.count("[signed]") for request in model.requests] == [1, 1, 0, 0, 0]


@pytest.mark.parametrize("main", ["crew.py", "project.py"])
def test_crews_with_files_of_the_same_names_each_get_their_own(main, command, model, tmp_path):
    code = "from tests.support.shapes import *\nfrom wording import TEXT\nbuild = lambda: crew_of(step(TEXT, worker()))"
    for name in ("North", "South"):
        write(tmp_path / name, {main: code, "wording.py": f"TEXT = '{name} it.'"})
        command("add_crew", name, f"{tmp_path / name / main}:build")

    outputs = [command("run", name)["output"].split()[0] for name in ("North", "South", "North")]
    write(tmp_path / "North", {"wording.py": "TEXT = 'Edited since.'"})

    assert [*outputs, command("run", "North")["output"].split()[0]] == ["North", "South", "North", "Edited"]


@pytest.mark.parametrize("ending", ["build = lambda: crew_of(first, second)", "build = crew_of(first, second)"])
def test_agents_and_tasks_made_at_import_are_not_shared_between_runs(ending, add_code, run_crew, model):
    add_code(f"first = step('Outline {{topic}}.', worker())\nsecond = step('Write it.', first.agent)\n{ending}")

    run_crew("mine", {"topic": "salaries"})

    assert len(model.requests) == 2
    assert (sys.modules["crew"].first.description, sys.modules["crew"].first.output) == ("Outline {topic}.", None)


def test_a_projects_env_file_is_named_in_a_warning(command, chat_model, tmp_path):
    added = command("add_crew", "mine", write(json_project(tmp_path), {".env": "SERPER_API_KEY=x"}))

    assert [f"do not read {tmp_path}/.env" in warning for warning in added["warnings"]] == [True]


def test_an_installed_module_is_kept_by_name(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    assert command("add_crew", "mine", "tests.support.shapes:simple")["source"] == "tests.support.shapes:simple"


@pytest.mark.parametrize(
    ("code", "cause"),
    [
        ("def build(:", "SyntaxError"),
        ("import no_such_library", r"No module named 'no_such_library' \[.*crew.py, line 5\]"),
        ("raise SystemExit(3)", "SystemExit"),
        ("other = 1", "defines no build"),
        ("build = lambda: 'text'", "it gave str"),
        ("build = lambda: Crew(agents=[worker()])", "has no tasks"),
        ("build = lambda: crew_of(Task(description='x', agent=worker()))", "expected_output"),
        ("build = simple\nbuild().kickoff({'topic': 'x'})", "starts a crew while it is loaded"),
    ],
)
def test_broken_code_is_refused_with_its_file_and_the_cause(code, cause, add_code, model):
    with pytest.raises(CommandError, match=rf"(?s)code0/crew\.py.*{cause}"):
        add_code(code)

    assert not model.requests
    assert not Crew.objects.exists()


def test_a_refusal_does_not_quote_the_values_of_the_definition(add_code):
    with pytest.raises(CommandError, match="temperature") as refusal:
        add_code("build = lambda: LLM('gpt-4o', temperature={'api_key': 'sk-misplaced'})")

    assert "sk-misplaced" not in str(refusal.value)


@pytest.mark.parametrize(
    ("files", "cause"),
    [
        ({"crew.jsonc": "{not json"}, r"crew\.jsonc.*JSON"),
        ({"agents/clerk.jsonc": AGENT | {"tools": ["no_such_tool"]}}, "Unknown tool 'no_such_tool'"),
        ({"agents/clerk.jsonc": {"role": "Clerk"}}, r"clerk\.jsonc.*goal"),
    ],
)
def test_a_broken_json_project_is_refused_with_its_file_and_the_cause(files, cause, command, tmp_path):
    with pytest.raises(CommandError, match=f"(?s){cause}"):
        command("add_crew", "mine", write(json_project(tmp_path), files))


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        (".", "no crew.jsonc"),
        ("nowhere", "not a folder"),
        ("gone.py:build", "no such file"),
        ("gone:build", "'gone'"),
        ("crew.py", "crew.py:NAME"),
    ],
)
def test_a_source_that_is_not_there_is_refused(source, cause, command):
    with pytest.raises(CommandError, match=cause):
        command("add_crew", "mine", source)


def test_a_source_that_breaks_after_it_was_added_fails_before_any_model_call(add_code, run_crew, model):
    file = add_code("build = simple")
    file.write_text("import no_such_library")

    assert f"{file}:build: ModuleNotFoundError" in run_crew("mine").error
    assert not model.requests


def test_an_input_that_no_callback_supplied_fails_before_any_model_call(add_shape, run_crew, model):
    assert "shapes.py:Clocked needs a value for topic" in run_crew(add_shape("Clocked"), {}).error
    assert not model.requests
