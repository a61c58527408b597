import pytest
from django.core.management import CommandError

from pipelines.models import Crew
from tests.support.chat_server import ToolCall
from tests.support.projects import AGENT, TASK, code, crewai_create, json_project, write


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "inputs", "said"),
    [
        ("crew", [], "Research"),
        ("crew --classic", ["--input", "topic=bees"], "bees"),
        ("flow", ["--input", "topic=bees"], "Current Task"),
        ("flow --declarative", ["--input", "topic=bees"], None),
    ],
)
def test_every_generated_layout_runs_without_an_edit(kind, inputs, said, command, model, packages, tmp_path):
    packages.publish("crewai-tools", "1.0", needs=["crewai==1.0"])
    folder = crewai_create(tmp_path, *kind.split())
    before = sorted(folder.rglob("*"))
    added = command("add_crew", "fresh", folder)

    result = command("run", "fresh", *inputs)

    assert (added["inputs"], added["packages"], result["status"]) == ([], ["crewai-tools==1.0"], "succeeded")
    assert said in model.requests[0].text if said else result["output"] == "bees"
    assert {each["model"] for each in added["models"]} == ({"scripted-model (configured)"} if said else set())
    files = {file["name"] for file in result["artifacts"]}
    assert files >= {"crew --classic": {"report.md"}, "flow": {"post.md"}}.get(kind, set())
    assert sorted(folder.rglob("*")) == before


def test_a_crew_class_is_found_from_the_working_folder(command, model, tmp_path, monkeypatch):
    clerk = code(
        "from crewai.project import *\nfrom wording import TEXT\nbuild = lambda: crew_of(step(TEXT, worker()))"
    )
    files = {"pyproject.toml": "", "src/fresh/__init__.py": "", "src/fresh/crew.py": clerk}
    monkeypatch.chdir(write(tmp_path / "fresh", files | {"src/fresh/wording.py": "TEXT = 'Write on {topic}.'"}))
    added = command("add_crew", "fresh", "fresh.crew:build")
    monkeypatch.chdir(tmp_path)

    assert (added["source"], added["inputs"]) == (f"{tmp_path}/fresh/src/fresh/crew.py:build", ["topic"])
    assert command("run", "fresh", "--input", "topic=bees")["status"] == "succeeded"


SCRIPTS = {
    "an object": "crew = crew_of(step('Write on {topic}.', worker()))",
    "a kickoff on import": "print(crew_of(step('Write on {topic}.', worker())).kickoff({'topic': 'wasps'}))",
    "a guarded kickoff": """
        crew = crew_of(step('Write on {topic}.', worker()))
        if __name__ == '__main__':
            crew.kickoff({'topic': 'wasps'})
    """,
    "a question at the keyboard": """
        crew = crew_of(step('Write on {topic}.', worker()))
        if __name__ == '__main__':
            crew.kickoff({'topic': input('Topic? ')})
    """,
    "a function that returns its crew": """
        def make(topic):
            return Crew(agents=[clerk := worker()], tasks=[step(f'Write on {topic}.', clerk)])
    """,
    "a function that starts it": "def main(topic):\n    return crew_of(step(f'Write on {topic}.', worker())).kickoff()",
    "an asynchronous one": """
        async def main(topic):
            return await crew_of(step('Write on {t}.', worker())).akickoff({'t': topic})
    """,
}


@pytest.mark.parametrize("script", SCRIPTS.values(), ids=SCRIPTS)
def test_a_script_runs_once_with_the_runs_inputs(script, add_code, run_crew, model):
    add_code(script, target="")

    run = run_crew("mine", {"topic": "bees"})

    assert (run.error, run.output.split()[0]) == ("", "Write")
    assert ["Write on bees." in request.text for request in model.requests] == [True]


def test_a_functions_parameters_are_its_inputs_with_their_types(add_code, run_crew, model):
    add_code("def build(topic, times: int = 1):\n    return crew_of(step(f'Write on {topic * times}.', worker()))")

    run = run_crew("mine", {"topic": "{bees}", "times": "2"})

    assert (Crew.objects.get().required_inputs, run.error) == (["topic"], "")
    assert "Write on {bees}{bees}." in model.requests[0].text
    assert "the input times does not fit" in run_crew("mine", {"topic": "bees", "times": "twice"}).error


def test_inputs_that_a_script_would_ignore_are_refused(add_code, run_crew, model):
    add_code("crew_of(step('Write on wasps.', worker())).kickoff()", target="")

    assert "would use none of the inputs topic" in run_crew("mine", {"topic": "bees"}).error
    assert not model.requests


def test_a_script_that_hides_its_crews_failure_still_fails(add_code, run_crew, model):
    add_code(
        """
        def build():
            try:
                task = step("Revise it.", worker(), guardrail=lambda o: (False, "Never."), guardrail_max_retries=0)
                crew_of(task).kickoff()
            except Exception as error:
                print(error)
        """
    )

    assert "failed in the task revise" in run_crew("mine", {}).error


@pytest.mark.parametrize("sibling", ["tools", "memory", "project/__init__"])
def test_a_script_imports_its_siblings_whatever_their_names(sibling, add_code, run_crew):
    text = f"from {sibling.partition('/')[0]} import TEXT\nbuild = lambda: crew_of(step(TEXT, worker()), memory=True)"
    add_code(text, files={f"{sibling}.py": "TEXT = 'Mine alone.'"})

    assert run_crew("mine").output.startswith("Mine")


def test_a_projects_env_file_chooses_its_model_but_none_of_crewkeeps_settings(command, model, tmp_path):
    lines = [
        "MODEL=openai/their-model",
        f"OPENAI_BASE_URL={model.url}",
        "OPENAI_API_KEY=sk-theirs-0123456789",
        "CREWKEEP_LLM_MODEL=x",
    ]
    (json_project(tmp_path / "mine") / ".env").write_text("\r\n".join(lines), encoding="utf-16")
    model.script("The key is sk-theirs-0123456789.")

    added = command("add_crew", "mine", tmp_path / "mine")
    result = command("run", "mine", "--input", "topic=bees")

    assert added["models"] == [{"agent": "Clerk", "model": "their-model"}]
    assert (model.requests[0].body["model"], model.requests[0].api_key) == ("their-model", "sk-theirs-0123456789")
    assert result["output"] == "The key is [API key]."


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
    module = """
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
    command("add_crew", "mine", f"{write(tmp_path, yaml | {'crew.py': module})}/crew.py:Mine")

    for crew in ("mine", "mine", add_shape("simple")):
        command("run", crew, "--input", "topic=bees")

    assert model.requests[0].tools == ["list_files"]
    assert [request.text.count("[signed]") for request in model.requests] == [1, 1, 0, 0, 0]


@pytest.mark.slow
@pytest.mark.parametrize("main", ["crew.py", "project.py"])
def test_crews_with_files_of_the_same_names_each_get_their_own(main, command, model, tmp_path):
    module = (
        "from tests.support.shapes import *\nfrom wording import TEXT\nbuild = lambda: crew_of(step(TEXT, worker()))"
    )
    for name in ("North", "South"):
        write(tmp_path / name, {main: module, "wording.py": f"TEXT = '{name} it.'"})
        command("add_crew", name, f"{tmp_path / name / main}:build")

    outputs = [command("run", name)["output"].split()[0] for name in ("North", "South", "North")]
    write(tmp_path / "North", {"wording.py": "TEXT = 'Edited since.'"})

    assert [*outputs, command("run", "North")["output"].split()[0]] == ["North", "South", "North", "Edited"]


@pytest.mark.parametrize("ending", ["build = lambda: crew_of(first, second)", "build = crew_of(first, second)"])
def test_agents_and_tasks_made_at_import_are_not_shared_between_runs(ending, add_code, run_crew, model):
    add_code(f"first = step('Outline {{topic}}.', worker())\nsecond = step('Write it.', first.agent)\n{ending}")

    for topic in ("salaries", "bees"):
        run_crew("mine", {"topic": topic})

    assert ["salaries" in request.text for request in model.requests] == [True, False, False, False]


def test_an_installed_module_is_kept_by_name(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    assert command("add_crew", "mine", "tests.support.shapes:simple")["source"] == "tests.support.shapes:simple"


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("def build(:", "SyntaxError"),
        ("import no_such_library", r"No module named 'no_such_library' \[.*crew.py, line 6\]"),
        ("raise SystemExit(3)", "SystemExit"),
        ("other = 1", "defines no build"),
        ("build = lambda: 'text'", "it gave str"),
        ("build = lambda: Crew(agents=[worker()])", "has no tasks"),
        ("build = lambda: crew_of(Task(description='x', agent=worker()))", "expected_output"),
        ("os._exit(7)", "exited with code 7"),
    ],
)
def test_broken_code_is_refused_with_its_file_and_the_cause(text, cause, add_code, model):
    with pytest.raises(CommandError, match=rf"(?s)code0/crew\.py.*{cause}"):
        add_code(text)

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
        ("nowhere", "no such file or folder"),
        ("gone.py:build", "no such file"),
        ("gone:build", "'gone'"),
    ],
)
def test_a_source_that_is_not_there_is_refused(source, cause, command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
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
