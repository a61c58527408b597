"""Builds an 8-bit ONNX graph from the weights of a BERT-style encoder, as few models on the hub come with one.

The weights are read as arrays, from safetensors or from a PyTorch checkpoint, without PyTorch.
"""

import json
import pickle
import re
from collections import OrderedDict
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

WEIGHT_FILES = ("model.safetensors", "pytorch_model.bin")
# NumPy has no bfloat16, so its bits are kept as integers until `as_floats` widens them.
_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "I64": "<i8"}
_STORAGES = {"Double": "F64", "Float": "F32", "Half": "F16", "BFloat16": "BF16", "Long": "I64"}

# Graphs are cached under this number. Raise it whenever the same weights would give another graph.
GRAPH_VERSION = 1
# These number their tokens from the one after the padding token.
ROBERTAS = ("roberta", "xlm-roberta", "camembert")
FAMILIES = ("bert", "distilbert", *ROBERTAS)
# The pairwise sums of full 8-bit weights overflow on processors without VNNI.
WEIGHT_RANGE = 64
RUNTIME = "com.microsoft"

_BERT_NAMES = {
    r"^(?:bert|roberta|distilbert)\.": "",
    r"^transformer\.": "encoder.",
    r"attention\.q_lin": "attention.self.query",
    r"attention\.k_lin": "attention.self.key",
    r"attention\.v_lin": "attention.self.value",
    r"attention\.out_lin": "attention.output.dense",
    "sa_layer_norm": "attention.output.LayerNorm",
    r"ffn\.lin1": "intermediate.dense",
    r"ffn\.lin2": "output.dense",
    "output_layer_norm": "output.LayerNorm",
    "gamma$": "weight",
    "beta$": "bias",
}


def is_supported(config: dict[str, Any]) -> bool:
    return (
        config.get("model_type") in FAMILIES
        and config.get("position_embedding_type", "absolute") == "absolute"
        and config.get("hidden_act", config.get("activation", "gelu")) in ("gelu", "gelu_new", "relu")
    )


def first_position(config: dict[str, Any]) -> int:
    return config.get("pad_token_id", 1) + 1 if config.get("model_type") in ROBERTAS else 0


def build_graph(config: dict[str, Any], weights: dict[str, NDArray]) -> bytes:
    """The graph takes `input_ids`, `position_ids` and `attention_mask`, and gives each token's last state."""
    graph = _Graph(config, {_bert_name(name): array for name, array in weights.items()})
    states = graph.embeddings()
    mask = graph.add("Cast", "attention_mask", to=graph.types.INT32)
    for number in range(config.get("num_hidden_layers") or config["n_layers"]):
        states = graph.layer(f"encoder.layer.{number}", states, mask)
    return graph.serialize(states)


def weights_file(folder: Path) -> Path | None:
    return next((folder / name for name in WEIGHT_FILES if (folder / name).is_file()), None)


def read_weights(path: Path) -> dict[str, NDArray]:
    return _read_safetensors(path) if path.suffix == ".safetensors" else _read_checkpoint(path)


def as_floats(array: NDArray) -> NDArray[np.float32]:
    if array.dtype == np.uint16:
        return (array.astype(np.uint32) << 16).view(np.float32)
    return np.asarray(array, dtype=np.float32)


def _read_safetensors(path: Path) -> dict[str, NDArray]:
    """The arrays are mapped, not loaded: a multilingual vocabulary alone takes hundreds of megabytes."""
    data = np.memmap(path, mode="r")
    start = 8 + int.from_bytes(data[:8].tobytes(), "little")
    arrays = {}
    for name, entry in json.loads(data[8:start].tobytes()).items():
        if entry.get("dtype") in _TYPES:
            first, last = entry["data_offsets"]
            arrays[name] = data[start + first : start + last].view(_TYPES[entry["dtype"]]).reshape(entry["shape"])
    return arrays


def _read_checkpoint(path: Path) -> dict[str, NDArray]:
    with ZipFile(path) as archive:
        return _Checkpoint(archive).load()


class _Checkpoint(pickle.Unpickler):
    """A pickle can name any function. This one is given only those that make up a table of tensors."""

    def __init__(self, archive: ZipFile) -> None:
        index = next(name for name in archive.namelist() if name.endswith("/data.pkl"))
        super().__init__(archive.open(index))
        self.archive, self.folder = archive, index.removesuffix(".pkl")

    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict
        if (module, name) == ("torch._utils", "_rebuild_tensor_v2"):
            return _tensor
        if module == "torch" and name.removesuffix("Storage") in _STORAGES:
            return _TYPES[_STORAGES[name.removesuffix("Storage")]]
        raise pickle.UnpicklingError(f"its checkpoint holds {module}.{name}, which is no tensor")

    def persistent_load(self, storage: Any) -> NDArray:
        _, dtype, key, *_ = storage
        return np.frombuffer(self.archive.read(f"{self.folder}/{key}"), dtype=dtype)


def _tensor(storage: NDArray, offset: int, shape: tuple[int, ...], strides: tuple[int, ...], *_: Any) -> NDArray:
    steps = [stride * storage.itemsize for stride in strides]
    return np.ndarray(shape, storage.dtype, storage, offset * storage.itemsize, steps)


def _bert_name(name: str) -> str:
    for pattern, replacement in _BERT_NAMES.items():
        name = re.sub(pattern, replacement, name)
    return name


def _quantize(rows: NDArray, limit: int) -> tuple[NDArray[np.int8], NDArray[np.float32]]:
    """Whole numbers up to the limit, and the scale of each row."""
    numbers, scales = np.empty(rows.shape, np.int8), np.empty(len(rows), np.float32)
    for start in range(0, len(rows), 4096):
        part = slice(start, start + 4096)
        values = as_floats(rows[part])
        scales[part] = np.maximum(np.abs(values).max(axis=1), 1e-12) / limit
        numbers[part] = np.rint(values / scales[part, None])
    return numbers, scales


class _Graph:
    def __init__(self, config: dict[str, Any], weights: dict[str, NDArray]) -> None:
        import onnx

        self.onnx, self.types = onnx, onnx.TensorProto
        self.config, self.weights = config, weights
        self.model = onnx.helper.make_model(
            onnx.GraphProto(name="encoder"),
            ir_version=9,
            opset_imports=[onnx.helper.make_opsetid("", 17), onnx.helper.make_opsetid(RUNTIME, 1)],
        )

    def embeddings(self) -> str:
        numbers, scales = _quantize(self.weights["embeddings.word_embeddings.weight"], 127)
        words = self.add("Cast", self.add("Gather", self.constant(numbers), "input_ids"), to=self.types.FLOAT)
        words = self.add("Mul", words, self.add("Gather", self.constant(scales[:, None]), "input_ids"))
        places = as_floats(self.weights["embeddings.position_embeddings.weight"])[first_position(self.config) :]
        if "embeddings.token_type_embeddings.weight" in self.weights:
            places = places + as_floats(self.weights["embeddings.token_type_embeddings.weight"][0])
        return self.normalized_sum("embeddings", words, self.add("Gather", self.constant(places), "position_ids"))

    def layer(self, name: str, states: str, mask: str) -> str:
        heads = self.config.get("num_attention_heads") or self.config["n_heads"]
        parts = [self.linear(f"{name}.attention.self.{part}", states) for part in ("query", "key", "value")]
        attended = self.add("MultiHeadAttention", *parts, "", mask, domain=RUNTIME, num_heads=heads)
        attended = self.linear(f"{name}.attention.output.dense", attended)
        states = self.normalized_sum(f"{name}.attention.output", states, attended)
        widened = self.activation(self.linear(f"{name}.intermediate.dense", states))
        return self.normalized_sum(f"{name}.output", states, self.linear(f"{name}.output.dense", widened))

    def activation(self, source: str) -> str:
        kind = self.config.get("hidden_act", self.config.get("activation", "gelu"))
        if kind == "relu":
            return self.add("Relu", source)
        return self.add("Gelu" if kind == "gelu" else "FastGelu", source, domain=RUNTIME)

    def linear(self, name: str, source: str) -> str:
        numbers, scales = _quantize(self.weights[f"{name}.weight"], WEIGHT_RANGE)
        inputs = (source, self.constant(numbers.T), self.constant(scales), "", self.floats(f"{name}.bias"))
        return self.add("DynamicQuantizeMatMul", *inputs, domain=RUNTIME)

    def normalized_sum(self, name: str, first: str, second: str) -> str:
        scale, shift = self.floats(f"{name}.LayerNorm.weight"), self.floats(f"{name}.LayerNorm.bias")
        epsilon = float(self.config.get("layer_norm_eps", 1e-12))
        return self.add("LayerNormalization", self.add("Add", first, second), scale, shift, epsilon=epsilon)

    def floats(self, name: str) -> str:
        return self.constant(as_floats(self.weights[name]))

    def constant(self, array: NDArray) -> str:
        name = f"constant{len(self.model.graph.initializer)}"
        self.model.graph.initializer.append(self.onnx.numpy_helper.from_array(np.ascontiguousarray(array), name))
        return name

    def add(self, operator: str, *inputs: str, **attributes: Any) -> str:
        name = f"value{len(self.model.graph.node)}"
        self.model.graph.node.append(self.onnx.helper.make_node(operator, inputs, [name], **attributes))
        return name

    def serialize(self, output: str) -> bytes:
        declare, shape = self.onnx.helper.make_tensor_value_info, ["texts", "tokens"]
        for name in ("input_ids", "position_ids", "attention_mask"):
            self.model.graph.input.append(declare(name, self.types.INT64, shape))
        self.model.graph.output.append(declare(output, self.types.FLOAT, [*shape, "width"]))
        return self.model.SerializeToString()
