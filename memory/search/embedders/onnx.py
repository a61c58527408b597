"""Runs a sentence-embedding model, from the Hugging Face hub or a folder, on ONNX Runtime and so without PyTorch."""

import os
import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from django.conf import settings
from numpy.typing import NDArray

from memory.search.embedders import bert, files
from memory.search.embedders.base import LocalEmbedder, Prefixes, prefixes_by_name, stated_prefixes
from memory.search.embedders.bert import as_floats, read_weights, weights_file
from memory.search.embedders.files import read_json
from memory.search.vectors import Vectors

if TYPE_CHECKING:
    from tokenizers import Encoding, Tokenizer

DEFAULT_MAX_TOKENS = 256
# Small batches of like length waste nothing on padding and stay in the processor's cache.
BATCH_TOKENS = 384
# Each way to pool, by the switch that named it before sentence-transformers 5.4, in the order of their results.
POOLINGS = {
    "pooling_mode_cls_token": "cls",
    "pooling_mode_max_tokens": "max",
    "pooling_mode_mean_tokens": "mean",
    "pooling_mode_mean_sqrt_len_tokens": "mean_sqrt_len_tokens",
    "pooling_mode_weightedmean_tokens": "weightedmean",
    "pooling_mode_lasttoken": "lasttoken",
}
CARD_NAME = re.compile(r"^model-index:\s+- name: (.+)", re.MULTILINE)


class OnnxModel:
    def __init__(self, folder: Path) -> None:
        import onnxruntime

        graph = files.graph_file(folder)
        self.tokenizer = _tokenizer(folder)
        self.prefixes = _prefixes(folder)
        self.poolings = _poolings(read_json(folder / files.POOLING))
        modules = read_json(folder / files.MODULES)
        self.layers = [Dense(folder / module["path"]) for module in modules if module["type"].endswith("Dense")]

        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        # Batches run side by side instead. That scales better, and a session with no threads survives a fork.
        options.intra_op_num_threads = 1
        self.session = onnxruntime.InferenceSession(str(graph), options, providers=["CPUExecutionProvider"])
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
        vectors = np.hstack([_pool(pooling, states, mask) for pooling in self.poolings])
        for layer in self.layers:
            vectors = layer.run(vectors)
        return vectors


class Dense:
    """A layer after the pooling, such as LaBSE has."""

    def __init__(self, folder: Path) -> None:
        self.activation = read_json(folder / files.CONFIG).get("activation_function", "Tanh").rpartition(".")[2]
        source = weights_file(folder)
        if source is None or self.activation not in ("Tanh", "Identity"):
            raise ValueError(f"its layer {folder.name} lacks its weights, or is of a kind that needs PyTorch")
        self.weights = {name: as_floats(array) for name, array in read_weights(source).items()}

    def run(self, vectors: Vectors) -> Vectors:
        vectors = vectors @ self.weights["linear.weight"].T + self.weights.get("linear.bias", 0)
        return np.tanh(vectors) if self.activation == "Tanh" else vectors


class OnnxEmbedder(LocalEmbedder[OnnxModel]):
    kind = "onnx"

    def _load(self) -> OnnxModel:
        return OnnxModel(files.model_folder(self.model))

    def _own_prefixes(self) -> Prefixes:
        return self.loaded.prefixes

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


def _tokenizer(folder: Path) -> "Tokenizer":
    from tokenizers import BertWordPieceTokenizer, Tokenizer

    if (folder / "tokenizer.json").is_file():
        tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    else:
        lowercase = read_json(folder / files.TOKENIZER_CONFIG).get("do_lower_case", True)
        tokenizer = Tokenizer.from_str(BertWordPieceTokenizer(str(folder / "vocab.txt"), lowercase=lowercase).to_str())
    limits, config = read_json(folder / files.LIMITS), read_json(folder / files.CONFIG)
    if limits.get("do_lower_case"):
        from tokenizers import normalizers

        tokenizer.normalizer = normalizers.Sequence(list(filter(None, [normalizers.Lowercase(), tokenizer.normalizer])))
    wanted = limits.get("max_seq_length") or DEFAULT_MAX_TOKENS
    positions = config.get("max_position_embeddings")
    tokenizer.no_padding()
    tokenizer.enable_truncation(min(wanted, positions - bert.first_position(config)) if positions else wanted)
    return tokenizer


def _prefixes(folder: Path) -> Prefixes:
    """A folder may have any name, but the model's card still has the one that its makers gave it."""
    card = folder / "README.md"
    names = CARD_NAME.findall(card.read_text(encoding="utf-8", errors="replace")) if card.is_file() else []
    names.append(read_json(folder / files.CONFIG).get("_name_or_path", ""))
    stated = stated_prefixes(read_json(folder / files.PROMPTS).get("prompts") or {})
    return stated.or_else(prefixes_by_name(" ".join(names)))


def _poolings(config: dict[str, Any]) -> list[str]:
    named = config.get("pooling_mode") or [pooling for switch, pooling in POOLINGS.items() if config.get(switch)]
    poolings = [named] if isinstance(named, str) else named or ["mean"]
    if unknown := set(poolings).difference(POOLINGS.values()):
        raise ValueError(f"it pools its tokens in an unknown way, {min(unknown)}")
    return poolings


def _pool(pooling: str, states: Vectors, mask: NDArray[np.bool_]) -> Vectors:
    if pooling == "cls":
        return states[:, 0]
    if pooling == "lasttoken":
        return states[np.arange(len(states)), mask.sum(axis=1) - 1]
    if pooling == "max":
        return states.max(axis=1, where=mask[:, :, None], initial=-np.inf)
    shares = (mask * mask.cumsum(axis=1) if pooling == "weightedmean" else mask).astype(np.float32)
    totals = shares.sum(axis=1, keepdims=True)
    return np.einsum("btd,bt->bd", states, shares / (np.sqrt(totals) if pooling == "mean_sqrt_len_tokens" else totals))


def _batches(longest_first: list["Encoding"]) -> Iterator[list["Encoding"]]:
    start = 0
    while start < len(longest_first):
        size = max(1, BATCH_TOKENS // max(1, len(longest_first[start])))
        yield longest_first[start : start + size]
        start += size
