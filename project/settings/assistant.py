"""The policy assistant and the tools that crews use."""

from project.settings.environment import env

# The longest question that `ask` takes, in characters.
CREWKEEP_MAX_QUESTION_CHARS = env.int("CREWKEEP_MAX_QUESTION_CHARS", 4000, least=1)
# How many clauses the researcher is given at first, and by each search of its own.
CREWKEEP_ANSWER_CLAUSES = env.int("CREWKEEP_ANSWER_CLAUSES", 6, least=1)
# The largest file that a run may store, in megabytes.
CREWKEEP_MAX_ARTIFACT_MB = env.int("CREWKEEP_MAX_ARTIFACT_MB", 100, least=1)
