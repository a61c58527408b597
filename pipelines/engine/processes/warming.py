"""Has CrewAI do in the template what it would otherwise do on first use, in every run.

Nothing is kicked off and no event is sent. Either starts threads, and a fork of a process with threads can hang.
"""

import importlib

import httpx
from crewai import Agent, Crew, Task
from crewai.events.types.agent_events import AgentExecutionCompletedEvent, AgentExecutionStartedEvent
from openai import OpenAI

from pipelines.engine.default_model import configured_model
from pipelines.engine.patching import managed

LAZY_MODULES = ("crewai.hooks.contexts", "crewai.skills.tool")
REPLY = {
    "id": "1",
    "object": "chat.completion",
    "created": 0,
    "model": "none",
    "usage": {"prompt_tokens": 1, "completion_tokens": 1, "total_tokens": 2},
    "choices": [{"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "Done."}}],
}


def exercise_crewai() -> None:
    for name in LAZY_MODULES:
        importlib.import_module(name)
    with managed():
        agent = Agent(role="Clerk", goal="Work.", backstory="None.", llm=configured_model())
        Crew(agents=[agent], tasks=[Task(description="Work.", expected_output="Text.", agent=agent)])
        agent.create_agent_executor()
    # These are completed on their first use.
    for model in (AgentExecutionStartedEvent, AgentExecutionCompletedEvent):
        model.model_rebuild()
    transport = httpx.MockTransport(lambda _: httpx.Response(200, json=REPLY))
    client = OpenAI(api_key="none", base_url="http://127.0.0.1", http_client=httpx.Client(transport=transport))
    client.chat.completions.create(model="none", messages=[{"role": "user", "content": "Work."}])
