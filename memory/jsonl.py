"""Reads JSON Lines so that one broken line costs only that line."""

import io
import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from memory.errors import InvalidInput
from memory.text import decode

ARRAY_OPENING = re.compile(r"\s*\[\s*\{")


@dataclass(frozen=True)
class JsonLine:
    number: int
    text: str

    def parse(self) -> dict[str, Any]:
        try:
            row = json.loads(self.text)
        except json.JSONDecodeError as error:
            raise InvalidInput(f"Line {self.number} is not JSON: {error.msg} (column {error.colno}).") from None
        except (RecursionError, ValueError):
            raise InvalidInput(f"Line {self.number} is nested too deeply, or has an overlong number.") from None
        if not isinstance(row, dict):
            raise InvalidInput(f"Line {self.number} must be one JSON object, written between {{ and }}.")
        return row


def read_lines(path: Path | str) -> Iterator[JsonLine]:
    try:
        text = decode(Path(path).read_bytes())
    except OSError as error:
        raise InvalidInput(f"Cannot read {path}: {error.strerror}.") from None
    return split_lines(text)


def split_lines(text: str) -> Iterator[JsonLine]:
    if ARRAY_OPENING.match(text):
        raise InvalidInput("The file is one JSON array. Write one object a line, as `jq -c '.[]' FILE` does.")
    # str.splitlines would also cut at separators that JSON allows inside a string.
    lines = enumerate(io.StringIO(text, newline=None), start=1)
    return (JsonLine(number, line) for number, line in lines if line.strip())
