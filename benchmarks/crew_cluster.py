"""A distributed installation with a three-task crew, for the benchmarks of runs."""

import json
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from benchmarks.harness import Skipped
from memory.jobs.job import Status
from memory.users import get_user
from pipelines.models import Run
from pipelines.runs.submission import submit
from tests.support.chat_server import ChatServer
from tests.support.installation import Installation
from tests.support.projects import write
from tests.support.servers import MissingServer, Postgres, Redis

INPUTS = {"topic": "sheep"}
CREW = """
from crewai import Agent, Crew, Task

def simple(**options):
    clerk = Agent(role="Clerk", goal="Do the work.", backstory="Careful.", **options)
    texts = ["Outline {topic}.", "Write it.", "Polish it."]
    return Crew(agents=[clerk], tasks=[Task(description=text, expected_output="Text.", agent=clerk) for text in texts])
"""


@contextmanager
def cluster(reply: Callable[[Any], Any]) -> Iterator[Installation]:
    with ExitStack() as stack:
        try:
            postgres, redis = stack.enter_context(Postgres()), stack.enter_context(Redis())
        except MissingServer as missing:
            raise Skipped(str(missing)) from None
        model = stack.enter_context(ChatServer())
        model.default = reply
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        urls = {"CREWKEEP_DATABASE_URL": postgres.url, "CREWKEEP_REDIS_URL": redis.url}
        installation = stack.enter_context(Installation(folder, CREWKEEP_EMBEDDER="none", **urls, **model.environment))
        installation.run("migrate")
        # In a folder of its own, as a project is.
        project = write(Path(folder, "project"), {"main.py": CREW})
        installation.run("add_crew", "simple", f"{project}/main.py:simple")
        yield installation


def reply_after(seconds: float) -> str:
    time.sleep(seconds)
    return "A paragraph about sheep. " * 20


def call_inside(installation: Installation, function: Callable[..., Any], *arguments: Any) -> Any:
    """Call the function in a process that has the installation's settings."""
    call = f"import json, {function.__module__} as m; print(json.dumps(m.{function.__name__}(*{arguments!r})))"
    return json.loads(installation.python(call).splitlines()[-1])


def do_runs(count: int) -> list[Run]:
    """Submit them all, and return them once the workers have finished them."""
    user = get_user("benchmark")
    runs = Run.objects.filter(pk__in=[submit(crew="simple", user=user, inputs=INPUTS).pk for _ in range(count)])
    while runs.filter(finished_at=None).exists():
        time.sleep(0.05)
    if failed := runs.exclude(status=Status.SUCCEEDED).first():
        raise RuntimeError(failed.error)
    return list(runs)
