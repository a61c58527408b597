"""The --batch option of `search` and `recall`: JSON Lines of questions in, a line of results for each out."""

import time
from collections.abc import Callable, Sequence
from typing import Any

from django.core.management.base import OutputWrapper

from memory.errors import InvalidInput
from memory.jsonl import Line, read_lines
from memory.management.base import to_json

# Given a question and the rest of its line, with the keys in lower case.
Find = Callable[[str, dict[str, Any]], Sequence[object]]


def answer_questions(path: str, find: Find, *, output: OutputWrapper) -> None:
    """A bad line still gets its line of output, so that results stay beside their questions."""
    errors, lines = [], list(read_lines(path))
    if not lines:
        raise InvalidInput(f"{path} is empty, so there are no questions to answer.")
    for line in lines:
        started = time.perf_counter()
        try:
            answer: dict[str, Any] = {"results": _answer(line, find)}
        except InvalidInput as error:
            answer = {"results": [], "error": str(error)}
            errors.append(str(error))
        output.write(to_json(answer | {"ms": round(1000 * (time.perf_counter() - started), 2)}))
    if errors:
        raise InvalidInput(f"Questions not answered: {len(errors):,}. {errors[0]}")


def _answer(line: Line, find: Find) -> Sequence[object]:
    row = {name.strip().lower(): value for name, value in line.parse().items()}
    question = row.pop("question", None)
    if not isinstance(question, str):
        raise InvalidInput(f'Line {line.number} has no "question" text.')
    try:
        return find(question, row)
    except InvalidInput as error:
        raise InvalidInput(f"Line {line.number}: {error}") from None
