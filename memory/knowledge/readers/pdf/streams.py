"""Measures what a PDF unpacks to. PDFium has no limit of its own, and inflates each stream whole."""

import re
import zlib
from collections.abc import Iterator
from contextlib import suppress
from itertools import accumulate

from memory.knowledge.readers.limits import check_unpacked_size

_STREAM = re.compile(rb"stream\r?\n")
_END = b"endstream"
# Reading the text unpacks neither of these.
_UNREAD = re.compile(rb"/Subtype\s*/Image\b|/Type\s*/EmbeddedFile\b")
_CHUNK = 16_384
"""Bytes. Deflate makes at most about a thousand times as many of them."""


def check_streams(data: bytes) -> None:
    for total in accumulate(size for stream in _streams(data) for size in _inflated_sizes(stream)):
        check_unpacked_size(total)


def _streams(data: bytes) -> Iterator[bytes]:
    position = 0
    while start := _STREAM.search(data, position):
        end = data.find(_END, start.end())
        if end < 0:
            return
        dictionary = data[position : start.start()].rpartition(b"endobj")[2]
        if not _UNREAD.search(dictionary):
            yield data[start.end() : end]
        position = end + len(_END)


def _inflated_sizes(stream: bytes) -> Iterator[int]:
    inflater = zlib.decompressobj()
    with suppress(zlib.error):  # The stream is not deflated, or not from here on.
        for start in range(0, len(stream), _CHUNK):
            if inflater.eof:
                return
            yield len(inflater.decompress(stream[start : start + _CHUNK]))
