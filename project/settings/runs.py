"""Limits and retries of runs."""

from project.settings.environment import at_least, env

# The tokens that a run may use unless it is given its own budget. 0 is no limit.
CREWKEEP_RUN_MAX_TOKENS = env.int("CREWKEEP_RUN_MAX_TOKENS", 0)
# The seconds of running time that a run may take unless it is given its own deadline. 0 is no limit.
# Unset, it is six hours, and the API lets anybody ask for more.
CREWKEEP_RUN_DEADLINE_SECONDS = env.read(
    "CREWKEEP_RUN_DEADLINE_SECONDS", None, lambda text: at_least(0, int(text)), "a whole number, 0 or more"
)
# The memory that a run's process and its children may hold, beyond what they share with other runs. 0 is no limit.
CREWKEEP_RUN_MEMORY_MB = env.int("CREWKEEP_RUN_MEMORY_MB", 2048)
# The size of a run's inputs, as JSON.
CREWKEEP_MAX_INPUT_CHARS = env.int("CREWKEEP_MAX_INPUT_CHARS", 1_000_000, least=1)

# How long one call to a model may take, from its first byte to its last.
CREWKEEP_LLM_TIMEOUT_SECONDS = env.float("CREWKEEP_LLM_TIMEOUT_SECONDS", 300, least=0.1)
# The configured model's context window, for a server that does not tell it. 0 then means 32,768.
CREWKEEP_LLM_CONTEXT_TOKENS = env.int("CREWKEEP_LLM_CONTEXT_TOKENS", 0)
# How often a model call is tried again after a rate limit, a server error or a lost connection.
CREWKEEP_LLM_RETRIES = env.int("CREWKEEP_LLM_RETRIES", 4)
# The wait before the first of those retries. It doubles each time, unless the server sends Retry-After.
CREWKEEP_LLM_BACKOFF_SECONDS = env.float("CREWKEEP_LLM_BACKOFF_SECONDS", 1)
# The longest wait before a retry. A server that asks for more fails the run.
CREWKEEP_LLM_MAX_WAIT_SECONDS = env.float("CREWKEEP_LLM_MAX_WAIT_SECONDS", 300)
