"""A small model is made here, and its vectors are checked against the same sums done in NumPy."""

import io
import json
import math
import pickle
import sys
import types
from zipfile import ZipFile

import numpy as np
import pytest

from memory.search.embedders import EmbedderError
from memory.search.embedders.onnx import OnnxEmbedder

VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *"请假审批问"]
WIDTH, HEADS = 32, 2
CONFIG = {"model_type": "bert", "num_hidden_layers": 1, "num_attention_heads": HEADS, "max_position_embeddings": 8}
LAYER = "encoder.layer.0"


@pytest.fixture(scope="module")
def weights():
    shapes = {f"embeddings.{name}_embeddings.weight": (10, WIDTH) for name in ("word", "position", "token_type")}
    for name in ("self.query", "self.key", "self.value", "output.dense"):
        shapes |= {f"{LAYER}.attention.{name}.weight": (WIDTH, WIDTH), f"{LAYER}.attention.{name}.bias": (WIDTH,)}
    for name in ("intermediate", "output"):
        shapes |= {f"{LAYER}.{name}.dense.weight": (WIDTH, WIDTH), f"{LAYER}.{name}.dense.bias": (WIDTH,)}
    for name in ("embeddings", f"{LAYER}.attention.output", f"{LAYER}.output"):
        shapes |= {f"{name}.LayerNorm.weight": (WIDTH,), f"{name}.LayerNorm.bias": (WIDTH,)}
    random = np.random.default_rng(0)
    return {
        name: random.normal(name.endswith("LayerNorm.weight"), 0.2, shape).astype(np.float32)
        for name, shape in shapes.items()
    }


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda library: tmp_path)
    (tmp_path / "1_Pooling").mkdir()
    (tmp_path / "1_Pooling" / "config.json").write_text(json.dumps({"pooling_mode": "cls"}))
    (tmp_path / "config_sentence_transformers.json").write_text(json.dumps({"prompts": {"query": "问"}}))
    (tmp_path / "config.json").write_text(json.dumps(CONFIG))
    (tmp_path / "vocab.txt").write_text("\n".join(VOCABULARY), encoding="utf-8")
    return tmp_path


def save_safetensors(weights, folder, monkeypatch):
    header, start = {}, 0
    for name, array in weights.items():
        header[name] = {"dtype": "F32", "shape": array.shape, "data_offsets": [start, start + array.nbytes]}
        start += array.nbytes
    index = json.dumps(header).encode()
    data = b"".join(array.tobytes() for array in weights.values())
    (folder / "model.safetensors").write_bytes(len(index).to_bytes(8, "little") + index + data)


def save_checkpoint(weights, folder, monkeypatch):
    """In the layout of `torch.save`. Pickle wants to find the names that it writes."""
    rebuild = type("_rebuild_tensor_v2", (), {"__module__": "torch._utils"})
    storage = type("FloatStorage", (), {"__module__": "torch"})

    class Writer(pickle.Pickler):
        def persistent_id(self, value):
            return ("storage", storage, value.name, "cpu", 0) if isinstance(value, types.SimpleNamespace) else None

        def reducer_override(self, value):
            if not isinstance(value, np.ndarray):
                return NotImplemented
            name = next(name for name, array in weights.items() if array is value)
            return rebuild, (types.SimpleNamespace(name=name), 0, value.shape, [s // 4 for s in value.strides])

    index = io.BytesIO()
    with monkeypatch.context() as patch:
        for each in (rebuild, storage):
            patch.setitem(sys.modules, each.__module__, types.SimpleNamespace(**{each.__name__: each}))
        Writer(index, 2).dump({f"bert.{name}": array for name, array in weights.items()})
    with ZipFile(folder / "pytorch_model.bin", "w") as archive:
        archive.writestr("model/data.pkl", index.getvalue())
        for name, array in weights.items():
            archive.writestr(f"model/data/{name}", array.tobytes())


def first_state(text, weights):
    def linear(name, states):
        return states @ weights[f"{LAYER}.{name}.weight"].T + weights[f"{LAYER}.{name}.bias"]

    def normalized(name, states):
        states = (states - states.mean(axis=1, keepdims=True)) / states.std(axis=1, keepdims=True)
        return states * weights[f"{name}.LayerNorm.weight"] + weights[f"{name}.LayerNorm.bias"]

    ids = [VOCABULARY.index(token) for token in ("[CLS]", *text, "[SEP]")]
    word, position, kind = (
        weights[f"embeddings.{name}_embeddings.weight"] for name in ("word", "position", "token_type")
    )
    states = normalized("embeddings", word[ids] + position[: len(ids)] + kind[0])
    query, key, value = (
        linear(f"attention.self.{name}", states).reshape(len(ids), HEADS, -1).swapaxes(0, 1)
        for name in ("query", "key", "value")
    )
    attention = np.exp(query @ key.swapaxes(1, 2) / math.sqrt(WIDTH / HEADS))
    attended = (attention / attention.sum(axis=2, keepdims=True) @ value).swapaxes(0, 1).reshape(len(ids), WIDTH)
    states = normalized(f"{LAYER}.attention.output", states + linear("attention.output.dense", attended))
    wide = linear("intermediate.dense", states)
    wide = wide * (1 + np.vectorize(math.erf)(wide / math.sqrt(2))) / 2
    first = normalized(f"{LAYER}.output", states + linear("output.dense", wide))[0]
    return first / np.linalg.norm(first)


@pytest.mark.parametrize("save", [save_safetensors, save_checkpoint])
def test_a_model_runs_from_its_weights_with_its_own_pooling_prompt_and_length(weights, folder, save, monkeypatch):
    save(weights, folder, monkeypatch)
    embedder = OnnxEmbedder(str(folder))

    short, long = embedder.embed_documents(["请", "请假审批" * 5])

    assert short @ first_state("请", weights) > 0.999
    assert long @ first_state("请假审批请假", weights) > 0.999
    assert embedder.embed_query("请") @ first_state("问请", weights) > 0.999 > short @ first_state("问请", weights)


def test_a_checkpoint_cannot_name_code_to_run(folder):
    with ZipFile(folder / "pytorch_model.bin", "w") as archive:
        archive.writestr("model/data.pkl", pickle.dumps(print))

    with pytest.raises(EmbedderError, match=r"builtins\.print, which is no tensor"):
        OnnxEmbedder(str(folder)).embed_query("请")
