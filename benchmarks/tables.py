"""Tables in PDFs: are the cells that stand side by side in a row read side by side?

The folder has the PDFs, and `tables.jsonl` with a row {"document", "rows"} for each table.
"""

import unicodedata
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path

from benchmarks.clause_sets import rows
from benchmarks.harness import Figure
from memory.knowledge.parsing import parse

Pair = tuple[str, str]


def measure(data: Path) -> Iterator[Figure]:
    body: dict[str, Counter[Pair]] = {}
    header: dict[str, Counter[Pair]] = {}
    for table in rows(data / "tables" / "tables.jsonl"):
        for number, row in enumerate(table["rows"]):
            neighbours = pairwise(cell for cell in map(letters, row) if cell)
            (body if number else header).setdefault(table["document"], Counter()).update(neighbours)
    wanted, written, in_headers = sum(pairs.total() for pairs in body.values()), 0, 0
    for name, pairs in body.items():
        for readings in written_pairs(data / "tables" / name):
            written += 1
            # A header's cells are right where they are written, and are not missed when they become headings.
            in_headers += not take(pairs, readings) and take(header[name], readings)
    found = wanted - sum(pairs.total() for pairs in body.values())
    precision, recall = (found + in_headers) / written, found / wanted
    detail = f"precision {precision:.3f}, recall {recall:.3f}"
    yield Figure("F1 of neighbouring cells", 2 * precision * recall / (precision + recall), 0.93, detail=detail)


def written_pairs(path: Path) -> Iterator[list[Pair]]:
    """The ways to read each pair. Where a heading ends and its value begins is not marked."""
    for clause in parse(path.read_bytes(), path.name)[0].clauses:
        for line in clause.text.splitlines():
            parts = [cell.split(": ") for cell in line.split(" | ")]
            cells = [[letters("".join(each[start:])) for start in range(len(each))] for each in parts]
            for left, right in pairwise(cell for cell in cells if cell[-1]):
                yield list(product(left, right))


def take(pairs: Counter[Pair], readings: list[Pair]) -> bool:
    found = [pair for pair in readings if pairs[pair]][:1]
    pairs.subtract(found)
    return bool(found)


def letters(text: str) -> str:
    return "".join(filter(str.isalnum, unicodedata.normalize("NFKC", text).casefold()))
