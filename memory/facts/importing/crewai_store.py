"""Reads the LanceDB folder of CrewAI's own memory, without changing it. Its vectors are left behind."""

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from memory.errors import InvalidInput
from memory.facts.importing.records import Entry, read_entry
from memory.models import FactType

TABLE = "memories"
COLUMNS = ["id", "content", "scope", "categories_str", "metadata_str", "importance", "created_at", "source", "private"]
OFFSET = re.compile(r"(?:Z|[+-]\d\d:\d\d)$")


def find_store(folder: Path) -> Path | None:
    """People name the table's folder, the memory folder around it, or CREWAI_STORAGE_DIR around that."""
    tables = (folder, folder / f"{TABLE}.lance", folder / "memory" / f"{TABLE}.lance")
    return next((table.resolve() for table in tables if table.suffix == ".lance" and table.is_dir()), None)


def read_store(table: Path, *, source: str | None) -> Iterator[Entry]:
    import lancedb

    try:
        rows = lancedb.connect(table.parent).open_table(table.stem).search().select(COLUMNS).limit(None).to_list()
    except (OSError, RuntimeError, ValueError) as error:
        raise InvalidInput(f"{table} cannot be read as a CrewAI memory: {str(error)[:200]}") from None
    for row in rows:
        place = f"record {row['id']}"
        if row["private"] and (row["source"] or "") != source:
            yield Entry(place)
            continue
        try:
            yield read_entry(place, _as_record(row))
        except (ValueError, AttributeError):
            yield Entry(place, error="Its categories or metadata are damaged.")


def _as_record(row: dict[str, Any]) -> dict[str, Any]:
    created_at = row["created_at"]
    entities = json.loads(row["metadata_str"] or "{}").get("entities")
    return {
        "text": row["content"],
        "scope": row["scope"],
        "type": FactType.EPISODE,
        "categories": json.loads(row["categories_str"] or "[]"),
        # Metadata is free-form, so this name may mean something else there.
        "entities": [name for name in entities if isinstance(name, str)] if isinstance(entities, list) else [],
        "importance": row["importance"],
        # CrewAI writes UTC without saying so.
        "valid_from": f"{created_at}Z" if created_at and not OFFSET.search(created_at) else created_at,
        "source_id": row["id"],
    }
