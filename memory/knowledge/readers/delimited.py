"""CSV and TSV, with whichever separator the spreadsheet's locale chose."""

import csv
import io
import re
from collections import Counter
from contextlib import suppress
from itertools import islice

from memory.errors import InvalidInput
from memory.knowledge.readers.documents import ParsedDocument
from memory.knowledge.readers.sheets import SheetRow, filled_rows, sheets_document

_SEPARATORS = "\t;,|"
_DECLARED = re.compile(r'"?sep=([^\n"])"?\n')


def read_delimited(text: str) -> list[ParsedDocument]:
    text = text.replace("\0", "")
    if declared := _DECLARED.match(text):
        text, separator = text[declared.end() - 1 :], declared[1]
    else:
        separator = max(_SEPARATORS, key=lambda candidate: _regularity(text[:100_000], candidate))
    reader = csv.reader(io.StringIO(text), delimiter=separator, skipinitialspace=True, strict=True)
    try:
        rows = filled_rows(map(SheetRow, reader))
    except csv.Error as error:
        raise InvalidInput(
            f"The sheet cannot be read at line {reader.line_num}: {error}. Look for a stray quotation mark."
        ) from None
    return [sheets_document({"": rows})]


def _regularity(sample: str, separator: str) -> tuple[int, int]:
    """How many of the first rows a separator cuts into the same number of cells, and that number."""
    widths: Counter[int] = Counter()
    with suppress(csv.Error):
        for row in islice(csv.reader(io.StringIO(sample), delimiter=separator, skipinitialspace=True), 100):
            widths[len(row)] += bool(row)
    count, width = max(((count, width) for width, count in widths.items() if width > 1), default=(0, 0))
    # In a sheet of one column, a few commas are punctuation.
    return (count, width) if 3 * count > widths.total() else (0, 0)
