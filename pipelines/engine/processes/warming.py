"""Does ahead of time what would otherwise be done in every run, while its user waits."""

import importlib
import pickle
from typing import Self

import httpx
from crewai import Agent, Crew, Task
from crewai.events.types.agent_events import AgentExecutionCompletedEvent, AgentExecutionStartedEvent
from crewai.llms.base_llm import BaseLLM
from crewai.llms.providers.openai.completion import OpenAICompletion
from crewai_core.printer import set_suppress_console_output
from django.contrib.auth.models import User
from openai import OpenAI
from pydantic import model_validator

from pipelines.engine.default_model import configured_model
from pipelines.engine.definition import definition_hash
from pipelines.engine.patching import managed
from pipelines.models import Call, Checkpoint, Run

LAZY_MODULES = ("crewai.hooks.contexts", "crewai.skills.tool")
NOWHERE = "http://127.0.0.1:9"
REPLY = {
    "id": "1",
    "object": "chat.completion",
    "created": 0,
    "model": "none",
    "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Done."}}],
}


class OfflineModel(OpenAICompletion):
    @model_validator(mode="after")
    def _init_clients(self) -> Self:
        self._client = offline_client()
        return self


class NoRecord:
    """In place of CrewAI's file of task outputs."""

    def reset(self) -> None: ...

    def update(self, *args: object) -> None: ...


def exercise_crewai() -> None:
    """For the template. Nothing is kicked off, which starts threads: a fork of a process with threads can hang."""
    for name in LAZY_MODULES:
        importlib.import_module(name)
    sample_crew(configured_model()).agents[0].create_agent_executor()
    # These are completed on their first use.
    for model in (AgentExecutionStartedEvent, AgentExecutionCompletedEvent):
        model.model_rebuild()
    offline_client().chat.completions.create(model="none", messages=[{"role": "user", "content": "Work."}])


def run_a_crew() -> None:
    """For a fork. It must copy each page that CrewAI writes to, which takes as long as a short crew does."""
    set_suppress_console_output(True)
    crew = sample_crew(OfflineModel(model="none", base_url=NOWHERE, api_key="none", context_window_size=8192))
    definition_hash(crew)
    sample_crew(configured_model())
    pickle.loads(pickle.dumps([Run(user=User()), Call(), Checkpoint()]))
    crew._task_output_handler = NoRecord()  # type: ignore[assignment]
    crew.kickoff()


def sample_crew(llm: BaseLLM) -> Crew:
    with managed():
        agent = Agent(role="Clerk", goal="Work.", backstory="None.", llm=llm)
        return Crew(agents=[agent], tasks=[Task(description="Work.", expected_output="Text.", agent=agent)])


def offline_client() -> OpenAI:
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json=REPLY))
    return OpenAI(api_key="none", base_url=NOWHERE, http_client=httpx.Client(transport=transport))
