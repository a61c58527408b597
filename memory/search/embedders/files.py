"""A model's files: fetched from the Hugging Face hub or found in a folder, and what is made from them once."""

import json
from collections.abc import Callable
from hashlib import sha256
from pathlib import Path
from typing import Any

from filelock import FileLock

from memory.search.embedders import bert

# 8-bit weights are twice as fast and rank alike.
QUANTIZED = ("onnx/model_quantized.onnx", "model_quantized.onnx")
EXPORTS = (*QUANTIZED, "onnx/model.onnx", "model.onnx")
TOKENIZERS = ("tokenizer.json", "vocab.txt")
CONFIG = "config.json"
MODULES = "modules.json"
LIMITS = "sentence_bert_config.json"
PROMPTS = "config_sentence_transformers.json"
POOLING = "1_Pooling/config.json"
TOKENIZER_CONFIG = "tokenizer_config.json"
NEEDS = (
    "it needs tokenizer.json or vocab.txt, with model.onnx or with the config.json and model.safetensors of a "
    "BERT-style model"
)


def model_folder(model: str) -> Path:
    folder = Path(model).expanduser()
    return folder if folder.is_dir() else _fetch(model)


def graph_file(folder: Path) -> Path:
    """The model's own ONNX export, or else one that is built from its weights."""
    if not _is_complete(folder):
        raise FileNotFoundError(NEEDS)
    if export := _first(folder, EXPORTS):
        return export
    config, source = read_json(folder / CONFIG), bert.weights_file(folder)
    assert source
    status = source.stat()
    key = f"{bert.GRAPH_VERSION} {source.resolve()} {status.st_size} {status.st_mtime_ns} {config}"
    return made_once(key, ".onnx", lambda: bert.build_graph(config, bert.read_weights(source)))


def made_once(key: str, suffix: str, make: Callable[[], bytes]) -> Path:
    """A file that is kept beside the hub's cache, so that every installation on the machine shares it."""
    from huggingface_hub import cached_assets_path

    path = cached_assets_path("crewkeep") / f"{sha256(key.encode()).hexdigest()[:24]}{suffix}"
    if not path.is_file():
        with FileLock(path.with_suffix(".lock")):
            if not path.is_file():
                draft = path.with_suffix(".draft")
                draft.write_bytes(make())
                draft.replace(path)
    return path


def read_json(path: Path) -> Any:
    return json.loads(path.read_bytes()) if path.is_file() else {}


def _fetch(repository: str) -> Path:
    """The model's folder in the hub's cache. Once it is complete, the network is never asked again."""
    import huggingface_hub as hub

    for name in TOKENIZERS:
        cached = hub.try_to_load_from_cache(repository, name)
        if isinstance(cached, str) and _is_complete(Path(cached).parent):
            return Path(cached).parent
    files = hub.list_repo_files(repository)
    tokenizer = next((name for name in TOKENIZERS if name in files), None)
    config = read_json(Path(hub.hf_hub_download(repository, CONFIG))) if CONFIG in files else {}
    choices = (*QUANTIZED, *bert.WEIGHT_FILES, *EXPORTS) if bert.is_supported(config) else EXPORTS
    chosen = next((name for name in choices if name in files), None)
    if tokenizer is None or chosen is None:
        raise FileNotFoundError(f"{NEEDS}, so try sentence-transformers:{repository}")
    dense = [name for name in files if "_Dense/" in name]
    # The weights come last, so a download that was cut short never looks complete.
    wanted = (tokenizer, TOKENIZER_CONFIG, MODULES, POOLING, LIMITS, PROMPTS, *dense, f"{chosen}_data", chosen)
    paths = [hub.hf_hub_download(repository, name) for name in wanted if name in files]
    return Path(paths[0]).parent


def _is_complete(folder: Path) -> bool:
    can_be_built = bert.weights_file(folder) and bert.is_supported(read_json(folder / CONFIG))
    return bool(_first(folder, TOKENIZERS) and (_first(folder, EXPORTS) or can_be_built))


def _first(folder: Path, names: tuple[str, ...]) -> Path | None:
    return next((folder / name for name in names if (folder / name).is_file()), None)
