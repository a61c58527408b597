"""The policy assistant's two agents. Each is a crew of its own, because citations are checked between them."""

from typing import Any

from crewai import Agent, Crew, Task
from crewai.agents.agent_builder.base_agent import BaseAgent
from crewai.project import CrewBase, agent, crew, task

from pipelines.engine.memory.tools import memory_tools
from pipelines.engine.tools import ListFiles, ReadFile, SearchPolicies, SetReminder


@CrewBase
class PolicyResearch:
    agents: list[BaseAgent]
    tasks: list[Task]
    agents_config: Any = "config/agents.yaml"
    tasks_config: Any = "config/research.yaml"

    @agent
    def researcher(self) -> Agent:
        tools = [SearchPolicies(), ListFiles(), ReadFile(), SetReminder(), *memory_tools()]
        return Agent(**self.agents_config["researcher"], tools=tools)

    @task
    def research(self) -> Task:
        return Task(**self.tasks_config["research"])

    @crew
    def crew(self) -> Crew:
        return Crew(agents=self.agents, tasks=self.tasks)


@CrewBase
class PolicyReport:
    agents: list[BaseAgent]
    tasks: list[Task]
    agents_config: Any = "config/agents.yaml"
    tasks_config: Any = "config/report.yaml"

    @agent
    def writer(self) -> Agent:
        return Agent(**self.agents_config["writer"])

    @task
    def report(self) -> Task:
        return Task(**self.tasks_config["report"])

    @crew
    def crew(self) -> Crew:
        return Crew(agents=self.agents, tasks=self.tasks)
