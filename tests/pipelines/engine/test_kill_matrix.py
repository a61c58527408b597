"""Real `kill -9` in the middle of real calls. With --exhaustive, this is the test for an upgrade of CrewAI."""

import signal
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.support.processes import wait_until
from tests.support.shape_model import FLOWS, SHAPES, Saboteur, effects, reply, source, task_of

pytestmark = pytest.mark.processes

RUN = ("--input", "topic=sheep", "--key", "once")


def matrix():
    """Every call of the plain crew, and an early, a middle and the last call of each other shape."""
    yield pytest.param("crewkeep", "plain", [4], id="embedded-quick")
    yield pytest.param("clustered", "typed", [8], id="celery-quick")
    for mode, name in (("crewkeep", "embedded"), ("clustered", "celery")):
        for shape, (calls, _) in SHAPES.items():
            at = range(1, calls + 1) if shape == "plain" else sorted({2, calls // 2 + 1, calls})
            yield pytest.param(mode, shape, at, id=f"{name}-{shape}", marks=pytest.mark.exhaustive)


@pytest.fixture
def install(request, chat_model):
    def install(mode):
        installation = request.getfixturevalue(mode)
        installation.env |= chat_model.environment | {"SCRIPTED_URL": chat_model.url, "CREWKEEP_LEASE_SECONDS": "2"}
        return installation

    chat_model.default = reply
    return install


def register(installation, **sources):
    """As `add_crew` does, without its seconds of importing CrewAI."""
    rows = ", ".join(f"Crew(name={name!r}, source={path!r})" for name, path in sources.items())
    installation.python(f"from pipelines.models import Crew; Crew.objects.bulk_create([{rows}])")


def has_workers(installation):
    return "CREWKEEP_REDIS_URL" in installation.env


def kinds(trace):
    return [event["kind"] for event in trace["events"]]


@pytest.mark.parametrize(("mode", "shape", "at"), list(matrix()))
def test_a_kill_repeats_only_the_calls_in_flight(mode, shape, at, install, chat_model):
    crewkeep = install(mode)
    crewkeep.env["CREWKEEP_MAX_ATTEMPTS"] = "20"
    register(crewkeep, mine=source(shape))
    chat_model.default = saboteur = Saboteur(lambda: crewkeep.processes[-1].kill(), at=at)
    waiter = crewkeep.start("run", "mine", *RUN) if has_workers(crewkeep) else None

    while True:
        victim = crewkeep.worker() if waiter else crewkeep.start("run", "mine", *RUN)
        wait_until(lambda: not (victim.running and (waiter or victim).running), what="a kill or the end")  # noqa: B023
        if victim.popen.returncode != -signal.SIGKILL:
            break

    result = crewkeep.json("run", "mine", *RUN)
    calls, branches = SHAPES[shape]
    assert result["status"] == "succeeded"
    assert saboteur.strikes == len(at) >= kinds(crewkeep.json("runs", "show", result["run"])).count("recovered") > 0
    assert calls < len(chat_model.requests) <= calls + saboteur.strikes * branches
    assert result["usage"]["model_calls"] == len({str(r.body) for r in chat_model.requests}) - len(effects(chat_model))


def flow_matrix():
    """Every call of every Flow."""
    yield pytest.param("crewkeep", "Looped", [4], id="embedded-quick")
    yield pytest.param("clustered", "Forked", [7], id="celery-quick")
    for mode, name in (("crewkeep", "embedded"), ("clustered", "celery")):
        for shape, (calls, *_) in FLOWS.items():
            yield pytest.param(mode, shape, range(1, calls + 1), id=f"{name}-{shape}", marks=pytest.mark.exhaustive)


@pytest.mark.parametrize(("mode", "shape", "at"), list(flow_matrix()))
def test_a_kill_repeats_no_finished_step_of_a_flow(mode, shape, at, install, chat_model):
    crewkeep = install(mode)
    crewkeep.env["CREWKEEP_MAX_ATTEMPTS"] = "20"
    register(crewkeep, mine=source(shape))
    chat_model.default = saboteur = Saboteur(lambda: crewkeep.processes[-1].kill(), at=at)
    run = crewkeep.json("run", "mine", *RUN, "--detach")["run"]

    while (result := crewkeep.json("runs", "show", run))["status"] not in ("succeeded", "failed"):
        if result["status"] == "waiting":
            crewkeep.run("runs", "approve", run, "--detach")
        waiter = crewkeep.start("run", "mine", *RUN)
        victim = crewkeep.worker() if has_workers(crewkeep) else waiter
        wait_until(lambda: not (victim.running and waiter.running), what="a kill or the end")  # noqa: B023
        for process in (victim, waiter):
            process.kill()

    calls, branches, output = FLOWS[shape]
    assert (result["status"], result["output"], saboteur.strikes) == ("succeeded", output, len(at))
    assert calls < len(chat_model.requests) <= calls + saboteur.strikes * branches


@pytest.mark.parametrize("mode", [pytest.param("crewkeep", marks=pytest.mark.exhaustive), "clustered"])
def test_sigterm_hands_a_run_back_and_nothing_is_repeated(mode, install, chat_model):
    crewkeep = install(mode)
    register(crewkeep, mine=source("simple"))
    start = crewkeep.worker if has_workers(crewkeep) else lambda: crewkeep.start("run", "mine", *RUN)

    def terminate(request):
        crewkeep.processes[-1].popen.terminate()
        time.sleep(1)  # A signal takes a moment to be handled.
        return reply(request)

    chat_model.script(reply, terminate)
    run = crewkeep.json("run", "mine", *RUN, "--detach")["run"]
    start().popen.wait(60)
    start()
    crewkeep.run("run", "mine", *RUN)

    assert kinds(crewkeep.json("runs", "show", run)) == ["started", "handed_back", "started", "succeeded"]
    assert [task_of(request) for request in chat_model.requests] == ["Outline", "Write", "Polish"]


def test_a_worker_survives_a_flushed_redis_a_deadly_crew_and_an_approval(install, chat_model, redis_server, tmp_path):
    crewkeep = install("clustered")
    crewkeep.env["CREWKEEP_MAX_ATTEMPTS"] = "2"
    (tmp_path / "deadly.py").write_text("import os\ndef build():\n    os.kill(os.getpid(), 9)")
    register(crewkeep, deadly=f"{tmp_path}/deadly.py:build", approved=source("approved"), simple=source("simple"))
    waiting = crewkeep.json("run", "approved", *RUN, "--detach")["run"]
    redis_server.empty()
    crewkeep.worker()

    assert crewkeep.json("run", "approved", *RUN)["status"] == "waiting"
    # The worker has one place, so these two runs show that the waiting one holds none.
    assert "stopped 2 times" in crewkeep.error("run", "deadly")
    assert crewkeep.json("run", "simple", "--input", "topic=goats")["status"] == "succeeded"
    assert crewkeep.json("runs", "approve", waiting, "--wait")["status"] == "succeeded"
    assert [task_of(request) for request in chat_model.requests] == ["Outline", "Outline", "Write", "Polish", "Write"]


@pytest.mark.exhaustive
def test_a_run_finishes_after_redis_restarts_and_a_rejection_outlives_its_worker(install, chat_model, redis_server):
    crewkeep = install("clustered")
    register(crewkeep, mine=source("approved"))
    run = crewkeep.json("run", "mine", *RUN, "--detach")["run"]
    redis_server.kill()
    redis_server.start()
    worker = crewkeep.worker()
    assert crewkeep.json("run", "mine", *RUN)["status"] == "waiting"
    worker.kill()
    crewkeep.worker()

    crewkeep.run("runs", "reject", run, "--comment", "Add goats.", "--wait")
    results = [crewkeep.json("runs", "approve", run, "--wait") for _ in range(2)]

    assert [result["status"] for result in results] == ["succeeded"] * 2
    assert "Add goats." in chat_model.requests[1].text
    assert [task_of(request) for request in chat_model.requests] == ["Outline", "Outline", "Write"]


@pytest.mark.exhaustive
def test_a_database_restart_during_a_call_costs_nothing(install, chat_model, postgres_server):
    crewkeep = install("clustered")
    crewkeep.env["CREWKEEP_LEASE_SECONDS"] = "60"
    register(crewkeep, mine=source("simple"))
    chat_model.script(lambda request: (postgres_server.restart() and time.sleep(3)) or reply(request))
    run = crewkeep.json("run", "mine", *RUN, "--detach")["run"]
    crewkeep.worker()

    wait_until(lambda: len(chat_model.requests) == 3, what="the last task")

    assert crewkeep.json("run", "mine", *RUN)["status"] == "succeeded"
    assert kinds(crewkeep.json("runs", "show", run)) == ["started", "succeeded"]


def test_four_processes_on_sqlite_each_finish_five_runs_of_their_own(install, chat_model):
    crewkeep = install("crewkeep")
    crewkeep.env["CREWKEEP_LEASE_SECONDS"] = "30"
    register(crewkeep, mine=source("simple"))
    chat_model.default = lambda request: " ".join({word for word in request.text.split() if word.startswith("mark")})
    code = (
        "from django.core.management import call_command\n"
        "for n in range(5): call_command('run', 'mine', '--user', '{0}', '--input', f'topic=mark{0}{{n}} ')"
    )

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(crewkeep.python, map(code.format, "abcd")))

    rows = crewkeep.python("from pipelines.models import Run\nfor r in Run.objects.all(): print(r.user, r.output)")
    assert sorted(rows.splitlines()) == [f"{user} mark{user}{n}" for user in "abcd" for n in range(5)]
    assert len(chat_model.requests) == 60


@pytest.mark.exhaustive
def test_beat_starts_a_crew_from_a_periodic_task(install, chat_model):
    crewkeep = install("crewkeep")
    register(crewkeep, mine=source("simple"))
    crewkeep.python(
        "from django_celery_beat.models import *\n"
        "PeriodicTask.objects.create(name='digest', task='crewkeep.run_crew',"
        " interval=IntervalSchedule.objects.create(every=3, period='seconds'),"
        """ kwargs='{"crew": "mine", "user": "carol", "inputs": {"topic": "bees"}}')"""
    )
    crewkeep.serve()

    finished = wait_until(lambda: crewkeep.json("runs", "list", "--status", "succeeded"), what="a scheduled run")

    assert finished[0]["user"] == "carol"
    assert "Outline bees." in chat_model.requests[0].text
