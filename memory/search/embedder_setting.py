"""Reads CREWKEEP_EMBEDDER. Every command checks it, so this stays apart from the embedders and their imports."""

from django.conf import settings

from memory.errors import InvalidInput

KINDS = ("onnx", "sentence-transformers", "openai")


def chosen_embedder() -> tuple[str, str] | None:
    """The kind and the model, or None for keywords alone."""
    kind, _, model = (part.strip() for part in settings.CREWKEEP_EMBEDDER.partition(":"))
    if kind.lower() == "none" and not model:
        return None
    if kind.lower() == "default" and not model:
        return "default", ""
    if kind.lower() not in KINDS or not model:
        raise InvalidInput(
            f"CREWKEEP_EMBEDDER is {settings.CREWKEEP_EMBEDDER!r}. "
            "Set it to default, onnx:NAME_OR_FOLDER, sentence-transformers:NAME, openai:NAME or none."
        )
    return kind.lower(), model
