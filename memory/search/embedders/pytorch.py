"""Runs any sentence-transformers model. PyTorch is large, so this needs the optional extra."""

import threading
from collections.abc import Sequence
from typing import Any

from memory.search.embedders.base import EmbedderError, LocalEmbedder, Prefixes, stated_prefixes
from memory.search.vectors import Vectors


class SentenceTransformersEmbedder(LocalEmbedder[Any]):
    kind = "sentence-transformers"
    # Its tokenizer is reconfigured by every call, so two threads cannot use it at once.
    _in_use = threading.Lock()

    def _load(self) -> Any:
        try:
            from sentence_transformers import SentenceTransformer
        except ImportError as error:
            raise EmbedderError(
                f"{self.name} needs PyTorch. In Crewkeep's source folder, run `pip install '.[sentence-transformers]'`."
            ) from error
        try:
            return SentenceTransformer(self.model, local_files_only=True)
        except (OSError, ValueError):
            return SentenceTransformer(self.model)

    def _own_prefixes(self) -> Prefixes:
        return stated_prefixes(self.loaded.prompts)

    def _round_trip(self, text: str) -> tuple[int, str]:
        with self._in_use:
            ids = self.loaded.tokenizer.encode(text, add_special_tokens=False)
            return len(ids), self.loaded.tokenizer.decode(ids, skip_special_tokens=True)

    def _embed(self, texts: Sequence[str]) -> Vectors:
        with self._in_use:
            return self.loaded.encode(list(texts), prompt="", show_progress_bar=False)
