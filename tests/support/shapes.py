"""A crew of each shape, written as CrewAI users write them. Nothing here knows of Crewkeep."""

import os
from datetime import date, datetime

import httpx
from crewai import LLM, Agent, Crew, Process, Task
from crewai.project import CrewBase, agent, before_kickoff, crew, task
from crewai.tasks.conditional_task import ConditionalTask
from crewai.tools import BaseTool, tool
from pydantic import BaseModel


class Verdict(BaseModel):
    title: str
    due: date


def report(effect):
    """A side effect. It goes to the scripted server, so that one list holds every call in order."""
    body = {"model": "effect", "messages": [{"role": "user", "content": effect}]}
    httpx.post(f"{os.environ['SCRIPTED_URL']}/chat/completions", json=body, timeout=120, verify=False)


@tool
def tally(label: str) -> dict:
    """Add one to a counter."""
    report(f"tally {label}")
    return {"zebra": label, "a": 1}


class Calendar(BaseTool):
    name: str = "calendar"
    description: str = "Book a day."

    def _run(self, day: int) -> Verdict:
        report(f"calendar {day}")
        return Verdict(title="booked", due=date(2030, 1, day))


@tool
def dump() -> str:
    """Return more text than fits in a prompt."""
    report("dump")
    return "".join(f"line {number} of a long listing\n" for number in range(3000))


def not_a_draft(output):
    return (False, "That is a draft.") if "draft" in output.raw else (True, output.raw)


def worker(role="Clerk", **options):
    return Agent(role=role, goal="Do the work.", backstory="Careful.", **options)


def step(description, agent, kind=Task, **options):
    name = description.split()[0].lower()
    return kind(name=name, description=description, expected_output="Text.", agent=agent, **options)


def crew_of(*tasks, **options):
    agents = list({task.agent.role: task.agent for task in tasks}.values())
    return Crew(agents=agents, tasks=list(tasks), **options)


def simple(**options):
    clerk = worker(**options)
    return crew_of(step("Outline {topic}.", clerk), step("Write it.", clerk), step("Polish it.", clerk))


def plain():
    clerk, author = worker(tools=[tally]), worker("Author")
    return crew_of(step("Count {topic}.", clerk), step("Write it.", author), step("Polish it.", author))


def typed():
    clerk = worker(tools=[tally])

    def follows_the_verdict(output):
        assert isinstance(judge.output.pydantic.due, date)
        return not_a_draft(output)

    count = step("Count {topic}.", clerk, callback=lambda output: report("callback"))
    judge = step("Judge it.", worker("Judge"), output_pydantic=Verdict)
    revise = step("Revise it.", clerk, context=[judge], guardrail=follows_the_verdict)
    return crew_of(count, judge, revise)


def hierarchical():
    tasks = [step("Delegate {topic}.", worker(tools=[tally])), step("Polish it.", worker("Author"))]
    return crew_of(*tasks, process=Process.hierarchical, manager_agent=worker("Manager"))


def parallel():
    left = step("Count {topic}.", worker(tools=[tally]), async_execution=True)
    right = step("Book {topic}.", worker("Planner", tools=[Calendar()]), async_execution=True)
    return crew_of(left, right, step("Write it.", worker("Author"), context=[left, right]))


def conditional():
    clerk = worker()
    return crew_of(
        step("Judge {topic}.", clerk, output_pydantic=Verdict),
        step("Count it.", worker("Counter", tools=[tally]), ConditionalTask, condition=lambda o: o.pydantic.due.day),
        step("Skipped here.", clerk, ConditionalTask, condition=lambda output: False),
        step("Polish it.", clerk),
    )


def own_model():
    """A streaming model object of the crew's own, a guardrail that asks it, and two tools called at once."""
    llm = LLM("openai/own", base_url=os.environ["SCRIPTED_URL"], api_key="sk-own-0123456789", stream=True)
    clerk = worker(llm=llm, tools=[tally, Calendar()])
    return crew_of(step("Juggle {topic}.", clerk), step("Write it.", clerk, guardrail="It must be polite."))


def text_tools():
    """A model without native tool calls, which writes Action and Action Input."""
    llm = LLM("openai/o1-like", base_url=os.environ["SCRIPTED_URL"], api_key="sk-own-0123456789")
    return crew_of(step("Act on {topic}.", worker(llm=llm, tools=[tally, Calendar()])))


def planned():
    clerk = worker(tools=[tally])
    return crew_of(step("Count {topic}.", clerk), step("Write it.", clerk), planning=True, planning_llm=clerk.llm)


def long_result():
    return crew_of(step("Dump {topic}.", worker(tools=[dump])))


@tool
def look_up(number: int) -> str:
    """Return one entry of a list."""
    return f"Entry {number}: " + "the sheep are in the upper field. " * 6


def looking():
    return crew_of(step("Look it all up.", worker(tools=[look_up], max_iter=1000)))


def approved():
    clerk = worker()
    return crew_of(step("Outline {topic}.", clerk, human_input=True), step("Write it.", clerk))


@CrewBase
class Clocked:
    """Its prompts hold the time."""

    agents_config = tasks_config = None

    @before_kickoff
    def add_time(self, inputs):
        return inputs | {"now": datetime.now().astimezone().isoformat()}

    @agent
    def clerk(self):
        return worker(tools=[tally], inject_date=True, date_format="%H:%M:%S.%f")

    @task
    def count(self):
        return step("Count {topic} at {now}.", self.clerk())

    @crew
    def build(self):
        return Crew(agents=self.agents, tasks=self.tasks)
