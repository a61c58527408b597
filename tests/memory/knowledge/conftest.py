import pytest

from memory.knowledge.retrieval import search
from memory.users import OPERATOR

HANDBOOK = """# Staff Handbook

## Travel

Article 1 The hotel limit is 300 euros a night.

Article 2 Taxi fares are reimbursed against a receipt.

## Absence

Article 3 An employee who is sick must send a doctor's note by the third day.

Article 4 Annual leave is twenty days.
"""


@pytest.fixture
def handbook():
    return HANDBOOK


@pytest.fixture
def load(command, tmp_path):
    """Ingest a text under a file name, and return the outcome."""

    def run(text, name="handbook.md", *options):
        (tmp_path / name).write_text(text, encoding="utf-8")
        return command("ingest", tmp_path / name, *options)[0]

    return run


@pytest.fixture
def first(db):
    """The best hit for a query."""
    return lambda query, user=OPERATOR, **options: search(query, user=user, **options)[0]
