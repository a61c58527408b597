"""Ordinary code in scripts and steps, which must mean here what it means on bare CrewAI, across a pause too."""

import textwrap

import pytest

from memory.jobs import wait_for
from memory.jobs.job import Status
from pipelines.artifacts.store import read_artifact
from pipelines.runs.approvals import approve
from pipelines.runs.control import retry_run
from tests.support.chat_server import Failure
from tests.support.shape_model import effects, reply

KINDS = """
import enum, pydantic

class Mood(enum.Enum):
    X = "x"

class Lead(pydantic.BaseModel):
    def label(self): return "x"
"""
HEAD = "from tests.support.flow_shapes import ask\nfrom pathlib import Path\nimport asyncio, sys, time\n"


@pytest.fixture
def flow(add_code):
    return lambda text, target=":Mine", **options: add_code(HEAD + textwrap.dedent(text), target=target, **options)


@pytest.fixture
def through(user):
    """Approve whatever the run waits on, a few times over, and count the times as `asked`."""

    def approve_all(run):
        run.asked = 0
        while run.status == Status.WAITING and run.asked < 4:
            approve(run=run, by=user, comment=f"ok{run.asked}")
            wait_for(run).asked += 1
        return run

    return approve_all


def end(run):
    return str(run.status), run.error, run.output


def ok(output):
    return "succeeded", "", output


def files(run):
    return {artifact.name: read_artifact(artifact) for artifact in run.artifacts.all()}


def test_a_result_that_is_part_of_the_state_is_still_that_after_a_pause(flow, run_crew, through):
    flow("""
        class Lead(BaseModel):
            score: int = 0
        class S(BaseModel):
            topic: str = ""
            leads: list[Lead] = []
        class Mine(Flow[S]):
            @start()
            def load(self):
                self.state.leads = [Lead()]
                return self.state.leads
            @listen(load)
            def score(self, leads):
                input("Go on?")
                for lead in leads:
                    lead.score = 9
            @listen(score)
            def tell(self):
                return str(self.state.leads[0].score)
    """)
    assert end(through(run_crew("mine"))) == ok("9")


@pytest.mark.slow
def test_what_a_tool_did_to_the_state_replays_with_it(flow, run_crew, through, model):
    flow("""
        class Mine(Flow):
            @start()
            def gather(self):
                self.state["found"] = []
                @tool
                def tally(label: str) -> str:
                    "Keep one."
                    self.state["found"].append(label)
                    return "kept"
                crew_of(step("Count them.", worker(tools=[tally]), human_input=True)).kickoff()
            @listen(gather)
            def tell(self):
                return str(self.state["found"])
    """)
    assert end(through(run_crew("mine"))) == ok("['sheep', 'sheep']")


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ("os.makedirs('output')", "Path('output/a.md').write_text('x'); return 'x'"),
        (
            "p = Path('a.md').resolve(); p.write_text('x'); self.state['p'] = str(p)",
            "return open(self.state['p']).read()",
        ),
        ("os.rename('inbox/a.txt', 'done.txt')", "return 'x' + ''.join(os.listdir('inbox'))"),
        ("from kinds import Mood; self.state['m'] = Mood.X", "return self.state['m'].value"),
        ("from kinds import Lead; self.state['m'] = Lead()", "return self.state['m'].label()"),
    ],
    ids=["empty_folder", "absolute_path", "moved_file", "lazy_enum", "lazy_model"],
)
def test_a_pause_loses_no_folder_path_deletion_or_class(first, second, flow, run_crew, through):
    flow(
        f"""
        class Mine(Flow):
            @start()
            @human_feedback(message="Fine?")
            def one(self):
                {first}
                return "draft"
            @listen(one)
            def two(self):
                {second}
    """,
        files={"inbox/a.txt": "a", "kinds.py": KINDS},
    )
    assert end(through(run_crew("mine"))) == ok("x")


def test_parallel_crews_that_resume_in_another_order_keep_their_own_inputs(flow, run_crew, model, tmp_path):
    flow(
        f"""
        async def one(topic):
            # A fetch, which takes another time on each attempt.
            await asyncio.sleep(0.4 * ((topic == "North") == os.path.exists("{tmp_path}/again")))
            return (await crew_of(step("{{topic}} it.", worker())).kickoff_async({{"topic": topic}})).raw.split()[0]
        async def build():
            both = await asyncio.gather(one("North"), one("South"))
            ask("Last")
            return " ".join(both)
    """,
        target=":build",
    )
    model.default = lambda r: Failure(401) if "Last" in r.text else reply(r)
    run = run_crew("mine", {})
    (tmp_path / "again").touch()
    model.default = reply
    assert end(wait_for(retry_run(run=run))) == ok("North South")


def test_a_flow_that_is_kicked_off_twice_repeats_no_step(flow, run_crew, through, model):
    flow(
        """
        class S(BaseModel):
            turn: int = 0
        class Mine(Flow[S]):
            @start()
            def pay(self):
                self.state.turn += 1
                report(f"pay {self.state.turn}")
            @listen(pay)
            def check(self):
                return input("Fine?") if self.state.turn == 2 else "no"
        def build():
            flow = Mine()
            flow.kickoff()
            return flow.kickoff()
    """,
        target=":build",
    )
    run = through(run_crew("mine", {}))
    assert (run.asked, dict(effects(model))) == (1, {"pay 1": 1, "pay 2": 1})


def test_a_replayed_call_streams_its_text(flow, run_crew, through):
    flow("""
        class Mine(Flow):
            @start()
            def one(self):
                text = "".join(c.content for c in crew_of(step("Write it.", worker()), stream=True).kickoff())
                report(f"[{text[:5]}]")
                input("Fine?")
                return text[:5]
    """)
    assert end(through(run_crew("mine"))) == ok("Write")


@pytest.mark.parametrize(
    "call", ["ask('Write')", "crew_of(step('Write it.', worker())).kickoff().raw"], ids=["llm", "crew"]
)
def test_a_retry_asks_afresh_for_the_answer_that_a_step_failed_on(call, flow, run_crew, model):
    flow(f"""
        class Mine(Flow):
            @start()
            def one(self):
                return str(int({call}))
    """)
    model.script("seven", "7")
    assert end(wait_for(retry_run(run=run_crew("mine")))) == ok("7")


@pytest.mark.parametrize(
    ("text", "target"),
    [
        (
            """
        class Mine(Flow):
            @start()
            def one(self):
                crew = crew_of(step("Write on {now}.", worker(), human_input=True))
                return crew.kickoff({"now": str(datetime.now())})
    """,
            ":Mine",
        ),
        (
            """
        def main(topic):
            crew = crew_of(step("Write on {topic} {now}.", worker(), human_input=True))
            return crew.kickoff({"topic": topic, "now": str(datetime.now())})
    """,
            ":main",
        ),
    ],
    ids=["step", "function"],
)
def test_an_approval_holds_when_an_input_is_the_time(text, target, flow, run_crew, through):
    flow(text, target=target)
    run = through(run_crew("mine"))
    assert (run.status, run.asked) == ("succeeded", 1)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "read"),
    [
        ('self.state["log"].append(ask("Quick")[:5])', 'str(self.state["log"])'),
        ('self.log = [ask("Quick")[:5]]', "str(self.log)"),
    ],
    ids=["state", "attribute"],
)
def test_a_finished_branch_keeps_its_change_when_another_pauses(change, read, flow, run_crew, through):
    flow(f"""
        import threading
        changed = threading.Event()
        class Mine(Flow):
            @start()
            def begin(self):
                self.state["log"], self.log = [], []
            @listen(begin)
            def quick(self):
                {change}
                changed.set()
                time.sleep(0.5)
            @listen(begin)
            def slow(self):
                changed.wait(2)
                input(f"Go on with {{self.state['topic']}}?")
            @listen(and_(quick, slow))
            def join(self):
                return {read}
    """)
    assert end(through(run_crew("mine"))) == ok("['Quick']")


def test_an_awaited_tool_is_not_repeated(flow, run_crew, through, model):
    flow("""
        @tool
        async def pay(amount: int) -> str:
            "Pay."
            report("paid")
            return "paid"
        class Mine(Flow):
            @start()
            async def one(self):
                await pay.arun(amount=1)
                return input("Fine?")
    """)
    assert (end(through(run_crew("mine"))), dict(effects(model))) == (ok("ok0"), {"paid": 1})


def test_a_walk_of_the_working_folder_sees_every_file(flow, run_crew):
    flow(
        """
        class Mine(Flow):
            @start()
            def count(self):
                return f"{sum(len(f) for _, _, f in os.walk('docs'))} {len(list(Path('docs').rglob('*.md')))}"
    """,
        files={f"docs/{d}/{n}.md": "x" for d, size in (("faq", 10), ("manual", 170)) for n in range(size)},
    )
    assert end(run_crew("mine")) == ok("180 180")


def test_a_file_that_is_left_open_is_kept_whole(flow, run_crew):
    flow(
        """
        out = open("report.md", "w")
        out.write(crew_of(step("Write on {topic}.", worker())).kickoff({"topic": "x"}).raw)
    """,
        target="",
    )
    run = run_crew("mine")
    assert (run.status, files(run)) == ("succeeded", {"report.md": run.output.encode()})


def test_each_crew_that_shares_a_scripts_inputs_gets_the_runs(flow, run_crew, model):
    flow(
        """
        inputs = {"topic": "wasps"}
        crew_of(step("Research {topic}.", worker())).kickoff(inputs)
        crew_of(step("Write on {topic}.", worker())).kickoff(inputs)
    """,
        target="",
    )
    run = run_crew("mine", {"topic": "bees"})
    assert (run.status, ["wasps" in r.text for r in model.requests]) == ("succeeded", [False, False])


def test_the_keys_of_one_project_are_not_masked_in_another(add_code, run_crew, model):
    add_code("build = simple", "other", files={".env": "SERVICE_TOKEN=customer_id"})
    add_code("build = simple")
    model.default = "select customer_id from orders"
    before = run_crew("mine").output
    run_crew("other")
    assert run_crew("mine").output == before


def test_a_step_may_end_the_flow_with_exit(flow, run_crew):
    flow("""
        class Mine(Flow):
            @start()
            def one(self):
                self.state["a"] = 1
                return "result"
            @listen(one)
            def two(self):
                exit()
    """)
    run = run_crew("mine")
    assert (end(run), bool(run.data)) == (ok("result"), True)


def test_an_exit_in_a_tool_fails_the_run(flow, run_crew):
    flow(
        """
        @tool
        def tally(label: str) -> str:
            "Count."
            sys.exit()
        build = lambda: crew_of(step("Count them.", worker(tools=[tally])))
    """,
        target=":build",
    )
    assert end(run_crew("mine"))[0] == "failed"


def test_a_script_may_stream_its_flow(flow, run_crew):
    flow(
        """
        class Mine(Flow):
            stream: bool = True
            @start()
            def one(self): return ask("Write")
        def build():
            for chunk in Mine().kickoff(): print(chunk)
    """,
        target=":build",
    )
    assert end(run_crew("mine"))[:2] == ("succeeded", "")


@pytest.mark.slow
def test_the_loser_of_a_race_does_not_cancel_the_winners_approval(flow, run_crew, through):
    flow("""
        class Mine(Flow):
            @start()
            def begin(self): ...
            @listen(begin)
            async def hare(self): return "hare"
            @listen(begin)
            async def tortoise(self):
                await asyncio.sleep(1)
                return "tortoise"
            @listen(or_(hare, tortoise))
            @human_feedback(message="Fine?")
            def review(self, winner): return winner
            @listen(review)
            def publish(self, review): return f"published {review.output}"
    """)
    assert end(through(run_crew("mine"))) == ok("published hare")


def test_a_script_may_use_a_pool_of_processes_and_keeps_the_output_of_each_item(flow, run_crew):
    flow(
        """
        import multiprocessing
        with multiprocessing.Pool(2) as pool:
            topics = pool.map(str.title, ["north", "south"])
        crew_of(step("{topic} it.", worker())).kickoff_for_each([{"topic": topic} for topic in topics])
    """,
        target="",
    )
    assert [output.split()[0] for output in run_crew("mine", {}).data] == ["North", "South"]
