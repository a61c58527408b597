"""A Flow of each shape, written as CrewAI users write them. Each step reports a side effect at its end."""

import asyncio
import random
from datetime import date

from crewai import LLM
from crewai.flow import Flow, and_, human_feedback, listen, or_, router, start
from pydantic import BaseModel

from tests.support.shapes import Verdict, crew_of, report, step, tally, worker


def ask(word):
    return LLM(model="gpt-4o-mini").call(f"Current Task: {word}")


class Case(BaseModel):
    topic: str = ""
    lot: float = 0
    verdict: Verdict | None = None


class Routed(Flow[Case]):
    @start()
    def draw(self):
        self.state.lot = random.random()
        report("draw")
        return self.state.lot

    @listen(draw)
    def judge(self, lot):
        assert lot == self.state.lot
        judged = crew_of(step("Judge {lot}.", worker(), output_pydantic=Verdict)).kickoff({"lot": lot})
        self.state.verdict = judged.pydantic
        report("judge")
        return judged

    @router(judge)
    def decide(self, judged):
        assert isinstance(judged.pydantic.due, date)
        report("decide")
        return "fair" if self.state.verdict.due.year == 2030 else "unfair"

    @listen("fair")
    def count(self):
        counted = worker(tools=[tally]).kickoff(f"Count {self.state.topic}.")
        report("count")
        return counted.raw.split()[0]

    @listen("unfair")
    def appeal(self):
        report("appeal")


class Forked(Flow):
    @start()
    def begin(self):
        self.state.update(log=[], steps=0)
        report("begin")

    @listen(begin)
    def left(self):
        self.state["log"].append("left")
        self.state["steps"] += 1
        crew_of(step("Count sheep.", worker(tools=[tally]))).kickoff()
        report("left")

    @listen(begin)
    async def right(self):
        self.state["log"].append("right")
        self.state["steps"] += 1
        await crew_of(step("Write it.", worker())).akickoff()
        await asyncio.to_thread(report, "right")

    @listen(and_(left, right))
    def join(self):
        ask("Join")
        report("join")
        return [*sorted(self.state["log"]), self.state["steps"]]


class Rounds(BaseModel):
    topic: str = ""
    drafts: list[str] = []


class Looped(Flow[Rounds]):
    @start()
    def begin(self):
        report("begin")

    @listen(or_(begin, "again"))
    def write(self):
        # The same prompt in every round.
        self.state.drafts.append(ask("Write"))
        report(f"write {len(self.state.drafts)}")

    @router(write)
    def check(self):
        return "again" if len(self.state.drafts) < 3 else "enough"

    @listen("enough")
    def finish(self):
        report("finish")
        return len(self.state.drafts)


class Reviewed(Flow):
    @start()
    def begin(self): ...

    @human_feedback(message="Fit to print?", emit=["approved", "rejected"], default_outcome="rejected")
    @listen(or_(begin, "rejected"))
    def draft(self):
        self.state["round"] = self.state.get("round", 0) + 1
        text = ask(f"Draft{self.state['round']}")
        report(f"draft {self.state['round']}")
        return text

    @listen("approved")
    def publish(self, review):
        ask("Publish")
        report("publish")
        return f"{review.output.split()[0]} {review.feedback}".strip()
