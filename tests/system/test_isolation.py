"""Two projects and two users on one `serve`, and on one Celery worker."""

import signal

import psutil
import pytest

from tests.support.processes import wait_until
from tests.support.projects import code, write
from tests.support.shape_model import effects

pytestmark = pytest.mark.processes

PROJECT = """
    from crewai.hooks import register_before_llm_call_hook
    from crewai.knowledge.source.string_knowledge_source import StringKnowledgeSource
    from dotenv import load_dotenv

    load_dotenv()

    def sign(context):
        context.messages[-1]["content"] += " [{name} hook]"

    register_before_llm_call_hook(sign)

    def build(payslip):
        sources = [StringKnowledgeSource(content=f"The pay is {{text}}.") for text in ("{name} only", payslip)]
        task = step(f"Say what the pay is, for {{os.environ['TENANT']}}.", worker(llm="gpt-4o"))
        return crew_of(task, knowledge_sources=sources)
"""
HANGING = """
    import subprocess, time

    def build(payslip):
        if payslip != "payslip":
            open("payslip.txt", "w").write(payslip)
            report(f"{os.getpid()} {subprocess.Popen(['sleep', '600'], start_new_session=True).pid}")
            time.sleep(600)
        return simple()
"""


@pytest.fixture(params=["serve", "worker"])
def server(request, chat_model, embedding_server):
    installation = request.getfixturevalue("crewkeep" if request.param == "serve" else "clustered")
    installation.env |= chat_model.environment | {
        "SCRIPTED_URL": chat_model.url,
        "CREWKEEP_EMBEDDER": "openai:served",
        "CREWKEEP_EMBEDDER_BASE_URL": embedding_server.url,
        "PYTHON_DOTENV_DISABLED": "0",
    }
    chat_model.default = "What is the pay?"
    installation.begin = installation.serve if request.param == "serve" else installation.worker
    return installation


def submit(server, crew, user, payslip):
    return server.json("run", crew, "--user", user, "--input", f"payslip={payslip}", "--detach")["run"]


def traces_of(server, text):
    return [file for file in server.home.rglob("*") if file.is_file() and text.encode() in file.read_bytes()]


def test_nothing_leaks_between_projects_or_users_or_outlives_its_worker(server, chat_model, tmp_path):
    keyed = f"\nOPENAI_API_KEY=sk-board-0123456789\nOPENAI_BASE_URL={chat_model.url}"
    for name, env in (("board", keyed), ("staff", "")):
        folder = write(
            tmp_path / name, {"main.py": code(PROJECT.format(name=name)), ".env": f"TENANT={name}-tenant{env}"}
        )
        server.run("add_crew", name, f"{folder}/main.py:build")
    folder = write(tmp_path / "hanging", {"main.py": code(HANGING)})
    server.python(
        f"from pipelines.models import Crew; Crew.objects.create(name='hanging', source='{folder}/main.py:build')"
    )
    process = server.begin()
    turns = [("board", "alice", "alpha"), ("staff", "bob", "bravo"), ("board", "bob", "charlie")]

    for number, (crew, user, payslip) in enumerate(turns, 1):
        submit(server, crew, user, payslip)
        wait_until(lambda: len(chat_model.requests) == 2 * number, what="the run's two calls")  # noqa: B023

    words = [
        "board only",
        "staff only",
        "[board hook]",
        "[staff hook]",
        "board-tenant",
        "staff-tenant",
        "alpha",
        "bravo",
        "charlie",
    ]
    for (crew, _, payslip), request in zip(turns, chat_model.requests[1::2], strict=True):
        assert {word for word in words if word in request.text} == {
            f"{crew} only",
            f"[{crew} hook]",
            f"{crew}-tenant",
            payslip,
        }
        assert request.body["model"] == ("gpt-4o" if crew == "board" else chat_model.model)

    submit(server, "hanging", "alice", "delta")
    [effect] = wait_until(lambda: effects(chat_model), what="the hung run")
    assert [file.name for file in traces_of(server, "delta") if "scratch" in file.parts] == ["payslip.txt"]
    process.stop(signal.SIGKILL)

    wait_until(lambda: not any(psutil.pid_exists(int(pid)) for pid in effect.split()), what="the end of its processes")
    wait_until(lambda: not list((server.home / "scratch").iterdir()), what="the removal of its files")
    assert not [file for file in traces_of(server, "The pay is alpha") if not file.name.startswith("crewkeep.sqlite3")]
