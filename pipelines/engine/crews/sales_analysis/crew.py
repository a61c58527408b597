"""The worked example: an analyst turns sales figures into JSON, and a storage agent saves it."""

import math
from typing import Any

from crewai import Agent, Crew, Task, TaskOutput
from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.lite_agent_output import LiteAgentOutput
from crewai.project import CrewBase, agent, crew, task
from pydantic import BaseModel, Field, ValidationError

from pipelines.artifacts.store import read_artifact
from pipelines.execution import current
from pipelines.llm.replies import json_objects


class Item(BaseModel):
    name: str
    sales: float


class Analysis(BaseModel):
    items: list[Item] = Field(min_length=1)
    total: float
    best: str
    findings: list[str]


def adds_up(output: TaskOutput | LiteAgentOutput) -> tuple[bool, Any]:
    try:
        analysis = Analysis.model_validate((json_objects(output.raw) or [{}])[-1])
    except ValidationError as error:
        return False, f"The answer is not the JSON object that was asked for: {error}"
    total = sum(item.sales for item in analysis.items)
    if not math.isclose(analysis.total, total, abs_tol=0.01):
        return False, f"The items add up to {total:.2f}, not {analysis.total:.2f}."
    return True, analysis.model_dump_json(indent=2)


@CrewBase
class SalesAnalysis:
    agents: list[BaseAgent]
    tasks: list[Task]
    agents_config: Any = "config/agents.yaml"
    tasks_config: Any = "config/tasks.yaml"

    @agent
    def analyst(self) -> Agent:
        return Agent(**self.agents_config["analyst"])

    @agent
    def storage_agent(self) -> Agent:
        return Agent(**self.agents_config["storage_agent"])

    @task
    def analyse(self) -> Task:
        return Task(**self.tasks_config["analyse"], guardrail=adds_up, guardrail_max_retries=2)

    @task
    def store(self) -> Task:
        return Task(**self.tasks_config["store"], guardrail=self.was_stored, guardrail_max_retries=2)

    @crew
    def crew(self) -> Crew:
        return Crew(agents=self.agents, tasks=self.tasks)

    def was_stored(self, output: TaskOutput | LiteAgentOutput) -> tuple[bool, Any]:
        """A model may say "saved" without saving, so the answer comes from storage, not from the model."""
        analysed = self.tasks[0].output
        assert analysed, "The tasks run in order."
        analysis = analysed.raw
        for artifact in current().run.artifacts.all():
            if json_objects(read_artifact(artifact).decode()) == json_objects(analysis):
                return True, artifact.key
        return False, f"The analysis is not in storage. Call write_file with exactly this content:\n{analysis}"
