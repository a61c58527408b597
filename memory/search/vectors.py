"""Unit vectors, and the form in which SQL stores them: little-endian 32-bit floats."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vectors = NDArray[np.float32]
STORED = np.dtype("<f4")


def pack(vector: ArrayLike) -> bytes:
    return np.asarray(vector, dtype=STORED).tobytes()


def unpack(data: bytes | memoryview) -> Vectors:
    return np.frombuffer(data, dtype=STORED)


def unit(vectors: ArrayLike) -> Vectors:
    """Scale to length 1, after which a dot product is a cosine."""
    array = np.asarray(vectors, dtype=np.float32)
    return array / np.maximum(np.linalg.norm(array, axis=-1, keepdims=True), np.float32(1e-12))
