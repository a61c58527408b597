"""Turn the tables of every format of running text into blocks that stay in place."""

import re
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import groupby, pairwise, zip_longest

from memory.knowledge.prose import ITEM, MAX_HEADING, ends_sentence, is_amount, is_year
from memory.knowledge.readers.documents import TextBlock
from memory.knowledge.readers.markers import find_marker

_SHORT = 80
"""Characters. Only a short cell is repeated as a heading or down the rows that it spans."""
_MOST_REPEATS = 8
_LONGEST_SHARED = 500
_MOST_HEADER_ROWS = 5
_PAGE_OF_TEXT = 8
"""Paragraphs. A cell with more than these is a frame around the text."""


@dataclass(frozen=True, eq=False)
class Cell:
    """A merged cell is the same object in every place that it covers."""

    blocks: list[TextBlock]
    is_heading: bool = False

    @cached_property
    def text(self) -> str:
        return " ".join(block.text for block in self.blocks).replace("\t", " ")


def table_blocks(rows: list[list[Cell]]) -> list[TextBlock]:
    rows = [row for row in rows if any(cell.blocks for cell in row)]
    if _is_layout(rows):
        seen: set[Cell] = set()
        return [block for row in rows for block in _laid_out(_unseen(row, seen))]
    captions = 0
    while captions < len(rows) - 1 and len(_filled(rows[captions])) == 1 and len(set(rows[captions])) == 1:
        captions += 1
    headings, depth = _headings(rows[captions:])
    texts: dict[Cell, str] = {}
    above = [block for cell in dict.fromkeys(row[0] for row in rows[:captions]) for block in cell.blocks]
    body = [_row(row, headings, texts) for row in rows[captions + depth :]]
    return above + [block for block in body if block.text]


def labelled(headings: list[str], values: list[str], separator: str) -> str:
    """A row that can be read alone, because each value comes with its column's heading."""
    pairs = zip_longest(headings[: len(values)], values, fillvalue="")
    return separator.join(f"{heading}: {value}" if heading else value for heading, value in pairs if value)


def _row(row: list[Cell], headings: list[str], texts: dict[Cell, str]) -> TextBlock:
    """`texts` holds what each cell that has been read gives to the other rows that it spans."""
    filled = _filled(row)
    page, ocr = filled[0].blocks[0].page, any(block.ocr for cell in filled for block in cell.blocks)
    if len(row) > 1 and len(set(row)) == 1:
        # The name of the rows below it, or a note. No column's heading applies to either.
        is_new, texts[row[0]] = row[0] not in texts, ""
        return TextBlock(row[0].text if is_new else "", page, literal=True, ocr=ocr)
    begun = {cell for cell in row if texts.get(cell, cell.text) and len(cell.text) <= _LONGEST_SHARED}
    values, repeats = [], 0
    for column, cell in enumerate(row):
        if cell not in texts:
            values.append(cell.text)
            texts[cell] = cell.text if len(cell.text) <= _SHORT else ""
        elif column > 0 and row[column - 1] is cell:
            # A value that is merged across columns stands under each of their headings. The row's own name does not.
            has_own_heading = column < len(headings) and headings[column] not in ("", headings[column - 1])
            values.append(cell.text if has_own_heading and cell is not row[0] and cell in begun else "")
        else:
            repeats += 1
            values.append(texts[cell] if repeats <= _MOST_REPEATS else "")
    return TextBlock(labelled(headings, values, " | "), page, literal=True, ocr=ocr)


def _headings(rows: list[list[Cell]]) -> tuple[list[str], int]:
    """The heading of each column, and how many rows the headings take."""
    if len(rows) < 2 or not _is_header(rows[0], rows[1]):
        return [], 0
    depth = 1
    while depth < min(len(rows) - 1, _MOST_HEADER_ROWS) and _continues_header(rows[depth - 1], rows[depth]):
        depth += 1
    header = rows[:depth]
    columns = [dict.fromkeys(cell.text for cell in column if cell) for column in zip_longest(*header)]
    headings = [" ".join(column).strip().rstrip(":：") for column in columns]
    # A heading over nothing but empty cells, as in a form, would be lost.
    used = {column for row in rows[len(header) :] for column, cell in enumerate(row) if cell.blocks}
    if any(heading and column not in used for column, heading in enumerate(headings)):
        return headings, 0
    return headings, len(header)


def _continues_header(above: list[Cell], row: list[Cell]) -> bool:
    """Whether the row has the headings of columns that the one above names as a group."""
    if all(cell.is_heading for cell in _filled(row)) and len(_filled(row)) > 1:
        return True
    pairs = list(zip(above, row, strict=False))
    divides = any(a is b and a.blocks and c is not d and c.blocks and d.blocks for (a, c), (b, d) in pairwise(pairs))
    return divides and (_could_be_header(row) or row[0] is above[0] or not row[0].blocks)


def _is_header(row: list[Cell], below: list[Cell]) -> bool:
    filled = _filled(row)
    if all(cell.is_heading for cell in filled) and all(len(cell.text) <= MAX_HEADING for cell in filled):
        return True
    if any(len(cell.text) > _SHORT for cell in filled):
        return False
    if all(cell.is_heading or all(block.bold for block in cell.blocks) for cell in filled):
        return True
    if not _could_be_header(row) or filled[0].text.endswith((":", "：")):
        return False
    # Two columns are often pairs, such as a term and its meaning, with no header at all.
    return len(row) > 2 or (not re.search(r"\d", filled[-1].text) and _differs(filled[-1], below[-1]))


def _differs(heading: Cell, value: Cell) -> bool:
    return bool(re.search(r"\d", value.text)) or ends_sentence(value.text) or len(value.text) > 3 * len(heading.text)


def _could_be_header(row: list[Cell]) -> bool:
    texts = [cell.text for cell in _filled(row)]
    return not any(
        len(text) > _SHORT
        or (is_amount(text) and not is_year(text))
        or text.endswith(("。", ";", "；"))
        or (text.endswith(".") and " " in text)
        for text in texts
    )


def _is_layout(rows: list[list[Cell]]) -> bool:
    """Whether the table only positions running text, with its numbers in a column of their own."""
    filled = [_filled(row) for row in rows]
    if all(len(row) == 1 for row in filled):
        return True
    for cell in {cell for row in filled for cell in row}:
        if any(block.literal for block in cell.blocks) or (len(cell.blocks) > _PAGE_OF_TEXT and len(rows) < 4):
            return True
    pairs = [row for row in filled if len(row) > 1]
    numbered = [len(row) <= 3 and _is_label(row[0]) and not is_amount(row[-1].text) for row in pairs]
    if numbered[0]:
        return 2 * sum(numbered) > len(pairs)
    # A rulebook may head such a table "No. | Provision".
    return all(numbered[1:]) and len(pairs) > 2 and all(len(row) == 2 and not row[0].text.isdecimal() for row in pairs)


def _is_label(cell: Cell) -> bool:
    if len(cell.blocks) != 1 or len(cell.text) > _SHORT:
        return False
    text = cell.text
    marker = find_marker(text)
    return not marker.rest if marker else bool(ITEM.fullmatch(text) or ITEM.fullmatch(f"{text} "))


def _laid_out(cells: list[Cell]) -> list[TextBlock]:
    blocks = [block for cell in cells for block in cell.blocks]
    if len(cells) > 1 and _is_label(cells[0]) and not blocks[1].literal:
        label, first, *rest = blocks
        return [replace(first, text=f"{label.text}\t{first.text}"), *rest]
    return blocks


def _filled(row: list[Cell]) -> list[Cell]:
    return [cell for cell, _ in groupby(row) if cell.blocks]


def _unseen(row: list[Cell], seen: set[Cell]) -> list[Cell]:
    cells = [cell for cell in _filled(row) if cell not in seen]
    seen.update(cells)
    return cells
