"""Conversations, the chat log and what is learned from them."""

from project.settings.environment import env

# The longest message that is accepted, in characters.
CREWKEEP_MAX_MESSAGE_CHARS = env.int("CREWKEEP_MAX_MESSAGE_CHARS", 100_000, least=1)
# The chat log is flushed as soon as this many entries wait in Redis.
CREWKEEP_LOG_FLUSH_ROWS = env.int("CREWKEEP_LOG_FLUSH_ROWS", 50, least=1)
# How many of a conversation's latest messages are in its hot window.
CREWKEEP_WINDOW_MESSAGES = env.int("CREWKEEP_WINDOW_MESSAGES", 20, least=1)
# How long an unused hot window stays in Redis.
CREWKEEP_WINDOW_SECONDS = env.int("CREWKEEP_WINDOW_SECONDS", 1800, least=1)
# A conversation is summarised once it has been idle for this long.
CREWKEEP_IDLE_MINUTES = env.int("CREWKEEP_IDLE_MINUTES", 30)
# The length of a summary, in words or Chinese characters.
CREWKEEP_SUMMARY_WORDS = env.int("CREWKEEP_SUMMARY_WORDS", 200, least=1)
# The most tokens that memory may add to a prompt.
CREWKEEP_CONTEXT_TOKENS = env.int("CREWKEEP_CONTEXT_TOKENS", 3000)
# Whether agents get the tools that change memory.
CREWKEEP_AGENT_WRITES = env.bool("CREWKEEP_AGENT_WRITES", True)
# Below this confidence (0 to 1), a recall searches again with queries rewritten by the model. 0 turns that off.
CREWKEEP_DEEP_RECALL_BELOW = env.float("CREWKEEP_DEEP_RECALL_BELOW", 0.4)
