"""Unit vectors, the form in which SQL stores them (little-endian 32-bit floats), and one of a byte a number."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike, NDArray

Vectors = NDArray[np.float32]
Codes = NDArray[np.int8]
STORED = np.dtype("<f4")
# As floats, this many rows still fit in the processor's cache.
CHUNK = 256


def pack(vector: ArrayLike) -> bytes:
    return np.asarray(vector, dtype=STORED).tobytes()


def unpack(data: bytes | memoryview) -> Vectors:
    return np.frombuffer(data, dtype=STORED)


def unit(vectors: ArrayLike) -> Vectors:
    """Scale to length 1, after which a dot product is a cosine."""
    array = np.asarray(vectors, dtype=np.float32)
    return array / np.maximum(np.linalg.norm(array, axis=-1, keepdims=True), np.float32(1e-12))


def compress(vectors: Vectors) -> Codes:
    """Keep each vector's direction in a quarter of the room. A cosine changes by about 0.001."""
    peaks = np.abs(vectors).max(axis=-1, keepdims=True, initial=1e-12)
    return np.rint(vectors * (127 / peaks)).astype(np.int8)


def compress_all(packed: Iterable[bytes | memoryview]) -> list[Codes]:
    return [compress(unpack(data)) for data in packed]


def inverse_lengths(codes: Codes) -> NDArray[np.float32]:
    return 1 / np.maximum(np.linalg.norm(codes.astype(np.float32), axis=-1), np.float32(1))


def cosines(codes: Codes, scales: NDArray[np.float32], vector: Vectors) -> NDArray[np.float32]:
    """Of compressed vectors, given their inverse lengths, to a unit vector."""
    products = np.empty(len(codes), np.float32)
    for start in range(0, len(codes), CHUNK):
        # A matrix product would wake BLAS's threads, which on a busy machine costs more than they save.
        np.vecdot(codes[start : start + CHUNK].astype(np.float32), vector, out=products[start : start + CHUNK])
    return products * scales
