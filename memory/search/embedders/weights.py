"""Reads a model's weights as arrays, from safetensors or from a PyTorch checkpoint, without PyTorch."""

import json
import pickle
from collections import OrderedDict
from pathlib import Path
from typing import Any
from zipfile import ZipFile

import numpy as np
from numpy.typing import NDArray

FILES = ("model.safetensors", "pytorch_model.bin")
# NumPy has no bfloat16, so its bits are kept as integers until `as_floats` widens them.
_TYPES = {"F64": "<f8", "F32": "<f4", "F16": "<f2", "BF16": "<u2", "I64": "<i8"}
_STORAGES = {"Double": "F64", "Float": "F32", "Half": "F16", "BFloat16": "BF16", "Long": "I64"}


def weights_file(folder: Path) -> Path | None:
    return next((folder / name for name in FILES if (folder / name).is_file()), None)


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
