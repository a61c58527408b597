"""Embedding and policy search."""

from project.settings.environment import env

# default, onnx:NAME_OR_FOLDER, sentence-transformers:NAME, openai:NAME, or none for keywords alone.
CREWKEEP_EMBEDDER = env.str("CREWKEEP_EMBEDDER", "default")
# The server for openai:NAME. Unset, it is the chat model's server.
CREWKEEP_EMBEDDER_BASE_URL = env.str("CREWKEEP_EMBEDDER_BASE_URL")
# The key for that server. Unset, the chat model's key is used with the chat model's server.
CREWKEEP_EMBEDDER_API_KEY = env.str("CREWKEEP_EMBEDDER_API_KEY")
# Set it when an openai:NAME model knows no Chinese or Thai. For a local model this is detected.
CREWKEEP_EMBEDDER_ENGLISH_ONLY = env.bool("CREWKEEP_EMBEDDER_ENGLISH_ONLY", False)
# Put before each query and each document, for a model that expects this and does not say so itself.
CREWKEEP_EMBEDDER_QUERY_PREFIX = env.str("CREWKEEP_EMBEDDER_QUERY_PREFIX")
CREWKEEP_EMBEDDER_DOCUMENT_PREFIX = env.str("CREWKEEP_EMBEDDER_DOCUMENT_PREFIX")
# Threads that embed documents with an ONNX model. 0 means one a core, up to 8.
CREWKEEP_EMBEDDER_THREADS = env.int("CREWKEEP_EMBEDDER_THREADS", 0)
