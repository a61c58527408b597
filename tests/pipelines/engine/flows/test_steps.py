import re
import textwrap
import threading

import pytest
from django.core.management import CommandError

from memory.facts.remembering import remember
from memory.jobs import wait_for
from memory.jobs.job import Status
from memory.jobs.processes import request_stop, withdraw_stop
from memory.jobs.worker import work
from pipelines.models import Run
from pipelines.runs.approvals import approve
from pipelines.runs.control import fork_run, retry_run
from pipelines.runs.submission import submit
from tests.support.chat_server import Failure
from tests.support.shape_model import FLOWS, effects, reply, task_of

ASK = "from tests.support.flow_shapes import ask\n"


@pytest.fixture
def add_flow(add_code):
    return lambda text: add_code(ASK + textwrap.dedent(text), target=":Mine")


def finished(run):
    return list(run.checkpoints.order_by("position").values_list("task", flat=True))


@pytest.mark.slow
@pytest.mark.parametrize("shape", FLOWS)
def test_a_flow_handed_back_after_every_call_repeats_none(shape, add_shape, model, user):
    model.default = lambda request: request_stop() or reply(request)
    run = submit(crew=add_shape(shape), user=user, inputs={"topic": "sheep"})

    while not run.is_finished:
        if run.status == Status.WAITING:
            approve(run=run, by=user)
        work(Run, run.pk)
        withdraw_stop()
        run.refresh_from_db()

    calls, _, output = FLOWS[shape]
    assert (run.error, run.output, len(model.requests)) == ("", output, calls)
    assert run.model_calls == calls - effects(model).total()
    assert run.attempt > 1


def test_an_async_step_may_finish_when_its_sibling_hands_the_run_back(add_flow, model, user):
    add_flow(
        """
        import asyncio, threading

        paid, halted = threading.Event(), threading.Event()

        class Mine(Flow):
            @start()
            async def pay(self):
                await asyncio.to_thread(report, "pay")
                paid.set()
                await asyncio.to_thread(halted.wait)
                await asyncio.sleep(0.3)

            @start()
            def write(self):
                paid.wait()
                try:
                    ask("Write")
                finally:
                    halted.set()
        """
    )
    model.default = lambda request: request_stop() or "ok"
    run = submit(crew="mine", user=user, inputs={})

    work(Run, run.pk)
    withdraw_stop()

    run.refresh_from_db()
    assert (run.status, finished(run), effects(model)) == (Status.QUEUED, ["pay"], {"pay": 1})


def test_a_retry_goes_on_after_the_steps_that_finished_with_their_types_and_attributes(add_flow, run_crew, model):
    add_flow(
        """
        import datetime, decimal, enum, random

        class Mood(enum.Enum):
            CALM = 1

        class Mine(Flow):
            @start()
            def first(self):
                self.lot = random.random()
                verdict = Verdict(title="t", due=datetime.date(2030, 1, 1))
                self.state["all"] = {1: (decimal.Decimal("1.10"), {Mood.CALM}, verdict)}
                report(f"{self.lot} {self.state['all']!r} {self.state['id']}")

            @listen(first)
            def second(self):
                ask("Second")
                return f"{self.lot} {self.state['all']!r} {self.state['id']}"
        """
    )
    model.script("ok", Failure(401))

    run = run_crew("mine")
    assert (run.status, finished(run)) == (Status.FAILED, ["first"])

    assert effects(model) == {wait_for(retry_run(run=run)).output: 1}


def test_what_an_unfinished_branch_changed_is_not_restored_with_its_finished_sibling(add_flow, run_crew, model):
    add_flow(
        """
        import threading, time

        changed = threading.Event()

        class Mine(Flow):
            @start()
            def begin(self):
                self.state.update(log=[], total=0)

            @listen(begin)
            def slow(self):
                self.state["log"].append("slow")
                self.state["total"] += 10
                changed.set()
                ask("Slow")

            @listen(begin)
            def quick(self):
                self.state["log"].append(changed.wait() and time.sleep(0.2) or "quick")
                self.state["total"] += 1

            @listen("quick")
            def after(self):
                report("after")

            @listen(and_(slow, after))
            def join(self):
                return f"{sorted(self.state['log'])} {self.state['total']}"
        """
    )
    after = threading.Event()
    model.default = lambda request: after.set() or "ok" if request.text == "after" else after.wait(30) and Failure(401)

    run = run_crew("mine")
    assert (run.status, finished(run)) == (Status.FAILED, ["begin", "quick", "after"])
    model.default = "ok"

    assert wait_for(retry_run(run=run)).output == "['quick', 'slow'] 11"


def test_a_step_that_catches_every_error_does_not_go_on_when_the_run_stops(add_flow, run_crew, model):
    add_flow(
        """
        class Mine(Flow):
            @start()
            def write(self):
                for attempt in (lambda: ask("Write"), lambda: simple().kickoff({"topic": "x"})):
                    try:
                        attempt()
                    except Exception:
                        report("apology")
        """
    )
    model.script(Failure(401), "ok", Failure(401))

    run = run_crew("mine")
    wait_for(retry_run(run=run))

    assert (run.status, finished(run), effects(model)) == (Status.FAILED, [], {})


def test_an_error_that_crewai_hides_beside_a_race_fails_the_run(add_flow, run_crew):
    add_flow(
        """
        class Mine(Flow):
            @start()
            def begin(self): ...

            @listen(begin)
            def hare(self): ...

            @listen(begin)
            def tortoise(self): ...

            @listen(or_(hare, tortoise))
            def prize(self): ...

            @listen(begin)
            def judge(self):
                raise KeyError("whistle")
        """
    )

    assert "failed in the step judge: KeyError: 'whistle'" in run_crew("mine").error


def test_threads_and_tools_of_a_step_are_journalled(add_flow, run_crew, model):
    add_flow(
        """
        from concurrent.futures import ThreadPoolExecutor

        class Mine(Flow):
            @start()
            def gather(self):
                booked = Calendar().run(day=3)
                with ThreadPoolExecutor() as pool:
                    list(pool.map(ask, ["North", "South"]))
                ask("Last")
                return booked.due.day
        """
    )
    model.script("ok", "ok", "ok", Failure(401))

    run = wait_for(retry_run(run=run_crew("mine")))

    assert (run.output, run.model_calls, run.tool_calls) == ("3", 3, 1)
    assert sorted(map(task_of, model.requests)) == ["Last", "Last", "North", "South", "calendar 3"]


def test_state_that_cannot_be_stored_is_refused_with_the_file_and_the_cause(add_flow, run_crew, model):
    text = """
        import threading

        class Mine(Flow):
            initial_state = {first}

            @start()
            def connect(self):
                self.state["pool"] = [threading.Lock()]

            @listen(connect)
            def write(self):
                ask("Write")
    """
    with pytest.raises(CommandError, match=r"crew\.py.*state\.early holds a function"):
        add_flow(text.format(first="{'early': lambda: 1}"))
    add_flow(text.format(first="{}"))

    assert re.search(r"step connect \[.*crew\.py, line \d+\], state\.pool\[0\] holds a lock", run_crew("mine").error)
    assert not model.requests


def test_a_fork_keeps_the_steps_up_to_an_edit_which_reaches_the_state_and_the_files(add_flow, run_crew, model):
    add_flow(
        """
        class Mine(Flow):
            @start()
            def outline(self):
                self.state["outline"] = ask("Outline")
                open("notes.txt", "w").write("kept")
                return self.state["outline"]

            @listen(outline)
            def write(self, given):
                return f"{given} {self.state['outline']} {open('notes.txt').read()}"
        """
    )

    fork = wait_for(fork_run(run=run_crew("mine"), task="outline", output="Edited"))

    assert (fork.output, len(model.requests)) == ("Edited Edited kept", 1)


@pytest.mark.slow
def test_persisted_state_carries_over_to_the_same_users_next_run_and_nobody_elses(
    add_flow, run_crew, model, other_user
):
    add_flow(
        """
        from crewai.flow.persistence import persist

        class Tally(BaseModel):
            visits: int = 0

        @persist()
        class Mine(Flow[Tally]):
            @start()
            def visit(self):
                self.state.visits += 1

            @listen(visit)
            def greet(self):
                ask("Greet")
                return self.state.visits
        """
    )
    model.script("ok", Failure(401))

    first, second = run_crew("mine", {"id": "door"}), wait_for(retry_run(run=run_crew("mine", {"id": "door"})))
    other = wait_for(submit(crew="mine", user=other_user, inputs={"id": "door"}))

    assert [first.output, second.output, other.output] == ["1", "2", "1"]
    assert "would use none of the inputs vists" in run_crew("mine", {"vists": 1}).error


def test_a_flow_and_its_agents_have_the_memory_of_the_runs_user(add_flow, run_crew, model, user, other_user):
    remember(user=user, text="The user keeps bees")
    remember(user=other_user, text="The user keeps wasps")
    add_flow(
        """
        class Mine(Flow):
            @start()
            def look(self):
                worker(memory=True).kickoff("What insects does the user keep? Bees or wasps?")
                return [match.record.content for match in self.recall("user keeps")]
        """
    )

    assert run_crew("mine").data == ["The user keeps bees"]
    assert "keeps bees" in model.requests[0].text
    assert "keeps wasps" not in model.requests[0].text
