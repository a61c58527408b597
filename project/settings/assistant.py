"""The policy assistant and the tools that crews use."""

import json

from project.settings.environment import env


def _json_object(text: str) -> dict[str, object]:
    value = json.loads(text)
    if not isinstance(value, dict):
        raise ValueError(text)
    return value


# The longest question that `ask` takes, in characters.
CREWKEEP_MAX_QUESTION_CHARS = env.int("CREWKEEP_MAX_QUESTION_CHARS", 4000, least=1)
# How many clauses a model is given at most at first, and by each search of its own.
CREWKEEP_ANSWER_CLAUSES = env.int("CREWKEEP_ANSWER_CLAUSES", 6, least=1)
# The largest file that a run may store, in megabytes.
CREWKEEP_MAX_ARTIFACT_MB = env.int("CREWKEEP_MAX_ARTIFACT_MB", 100, least=1)
# Fields that are added to every request to the configured model, such as {"enable_thinking": false}.
CREWKEEP_LLM_EXTRA_BODY: dict[str, object] = env.read("CREWKEEP_LLM_EXTRA_BODY", {}, _json_object, "a JSON object")
