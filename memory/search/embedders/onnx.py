"""Runs an ONNX export of a sentence-embedding model, from the Hugging Face hub or a folder, without PyTorch."""

import json
import os
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from django.conf import settings

from memory.search.embedders.base import LocalEmbedder
from memory.search.vectors import Vectors

if TYPE_CHECKING:
    from tokenizers import Encoding

# In order of preference: 8-bit weights are twice as fast and rank alike.
WEIGHTS = ("onnx/model_quantized.onnx", "model_quantized.onnx", "onnx/model.onnx", "model.onnx")
TOKENIZER = "tokenizer.json"
POOLING = "1_Pooling/config.json"
LIMITS = "sentence_bert_config.json"
DEFAULT_MAX_TOKENS = 256
# Small batches of like length waste nothing on padding and stay in the processor's cache.
BATCH_TOKENS = 384


class OnnxModel:
    def __init__(self, folder: Path) -> None:
        import onnxruntime
        from tokenizers import Tokenizer

        weights = _weights_in(folder)
        if weights is None or not (folder / TOKENIZER).is_file():
            raise FileNotFoundError(f"it needs {TOKENIZER} and one of {', '.join(WEIGHTS)}")
        self.tokenizer = Tokenizer.from_file(str(folder / TOKENIZER))
        self.tokenizer.no_padding()
        self.tokenizer.enable_truncation(_read_json(folder / LIMITS).get("max_seq_length") or DEFAULT_MAX_TOKENS)
        self.pooling = _read_json(folder / POOLING)

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Batches run side by side instead. That scales better, and a session with no threads survives a fork.
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(str(weights), options, providers=["CPUExecutionProvider"])
        self.inputs = [node.name for node in self.session.get_inputs()]
        outputs = [node.name for node in self.session.get_outputs()]
        self.output = "sentence_embedding" if "sentence_embedding" in outputs else outputs[0]

    def run(self, batch: Sequence["Encoding"]) -> Vectors:
        lengths = np.array([len(encoding) for encoding in batch])
        mask = np.arange(lengths.max()) < lengths[:, None]
        ids = np.zeros(mask.shape, dtype=np.int64)
        ids[mask] = np.concatenate([encoding.ids for encoding in batch])
        feed = {
            "input_ids": ids,
            "attention_mask": mask.astype(np.int64),
            "token_type_ids": np.zeros_like(ids),
            "position_ids": np.indices(ids.shape, dtype=np.int64)[1],
        }
        (states,) = self.session.run([self.output], {name: feed[name] for name in self.inputs})
        if states.ndim == 2:
            return states
        if self.pooling.get("pooling_mode_cls_token"):
            return states[:, 0]
        if self.pooling.get("pooling_mode_lasttoken"):
            return states[np.arange(len(batch)), lengths - 1]
        return np.einsum("btd,bt->bd", states, mask.astype(np.float32))


class OnnxEmbedder(LocalEmbedder[OnnxModel]):
    kind = "onnx"

    def _load(self) -> OnnxModel:
        folder = Path(self.model).expanduser()
        return OnnxModel(folder if folder.is_dir() else _fetch(self.model))

    def _round_trip(self, text: str) -> tuple[int, str]:
        ids = self.loaded.tokenizer.encode(text, add_special_tokens=False).ids
        return len(ids), self.loaded.tokenizer.decode(ids)

    def _embed(self, texts: Sequence[str]) -> Vectors:
        model = self.loaded
        encodings = [model.tokenizer.encode(text) for text in texts]
        if len(encodings) == 1:
            return model.run(encodings)
        order = np.argsort([-len(encoding) for encoding in encodings], kind="stable")
        with ThreadPoolExecutor(settings.CREWKEEP_EMBEDDER_THREADS or min(os.cpu_count() or 1, 8)) as pool:
            vectors = np.concatenate(list(pool.map(model.run, _batches([encodings[index] for index in order]))))
        return vectors[np.argsort(order)]


def _batches(longest_first: list["Encoding"]) -> Iterator[list["Encoding"]]:
    start = 0
    while start < len(longest_first):
        size = max(1, BATCH_TOKENS // max(1, len(longest_first[start])))
        yield longest_first[start : start + size]
        start += size


def _fetch(repository: str) -> Path:
    """The model's folder in the hub's cache. Once it is complete, the network is never asked again."""
    import huggingface_hub as hub

    cached = hub.try_to_load_from_cache(repository, TOKENIZER)
    if isinstance(cached, str) and _weights_in(Path(cached).parent):
        return Path(cached).parent
    files = hub.list_repo_files(repository)
    weights = next((name for name in WEIGHTS if name in files), None)
    if weights is None:
        raise FileNotFoundError(f"it has no ONNX export, so try sentence-transformers:{repository}")
    # The weights come last, so a download that was cut short never looks complete.
    wanted = [name for name in (TOKENIZER, POOLING, LIMITS, f"{weights}_data", weights) if name in files]
    paths = [hub.hf_hub_download(repository, name) for name in wanted]
    return Path(paths[0]).parent


def _weights_in(folder: Path) -> Path | None:
    return next((folder / name for name in WEIGHTS if (folder / name).is_file()), None)


def _read_json(path: Path) -> dict[str, Any]:
    return json.loads(path.read_bytes()) if path.is_file() else {}
