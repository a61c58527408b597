"""Long-term memory: facts, recall, core blocks and distillation."""

from project.settings.environment import env

# The longest fact, in characters.
CREWKEEP_MAX_FACT_CHARS = env.int("CREWKEEP_MAX_FACT_CHARS", 2000, least=1)
# The longest core block, in characters.
CREWKEEP_MAX_BLOCK_CHARS = env.int("CREWKEEP_MAX_BLOCK_CHARS", 1000, least=1)
# The kinds of thing that a fact may be about.
CREWKEEP_ENTITY_TYPES = env.list(
    "CREWKEEP_ENTITY_TYPES",
    default=["person", "team", "organisation", "customer", "project", "product", "place", "document", "policy"],
)
# The similarity from which a model is asked whether a new fact repeats or contradicts an old one.
CREWKEEP_CONSOLIDATION_SIMILARITY = env.float("CREWKEEP_CONSOLIDATION_SIMILARITY", 0.85, least=0)

# How much recency can add to a hit's score, as a share of its relevance.
CREWKEEP_RECALL_RECENCY_WEIGHT = env.float("CREWKEEP_RECALL_RECENCY_WEIGHT", 0.05, least=0)
# How much importance can add to a hit's score, as a share of its relevance.
CREWKEEP_RECALL_IMPORTANCE_WEIGHT = env.float("CREWKEEP_RECALL_IMPORTANCE_WEIGHT", 0.1, least=0)
# The days after which recency has halved.
CREWKEEP_RECALL_HALF_LIFE_DAYS = env.float("CREWKEEP_RECALL_HALF_LIFE_DAYS", 30, least=0.01)
# How many facts, messages and summaries a process keeps indexed, at 2 to 3 KB each.
CREWKEEP_RECALL_CACHE_ITEMS = env.int("CREWKEEP_RECALL_CACHE_ITEMS", 60_000, least=1)
# The days for which the recall log is kept.
CREWKEEP_RECALL_LOG_DAYS = env.int("CREWKEEP_RECALL_LOG_DAYS", 30, least=1)

# Distillation retires an unimportant fact that was neither stated nor recalled for this many days.
CREWKEEP_DISTILL_UNUSED_DAYS = env.int("CREWKEEP_DISTILL_UNUSED_DAYS", 180, least=1)
# A fact is unimportant to distillation when its importance is below this.
CREWKEEP_DISTILL_IMPORTANCE = env.float("CREWKEEP_DISTILL_IMPORTANCE", 0.4, least=0)
