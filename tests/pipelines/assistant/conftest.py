import pytest

from memory.knowledge.ingestion import ingest
from memory.users import OPERATOR
from project.management.commands.demo import HANDBOOKS


@pytest.fixture
def load(db):
    def load(text, filename="rules.md", **options):
        [outcome] = ingest(content=text.encode(), filename=filename, user=OPERATOR, **options)
        assert outcome.status == "ready", outcome.error

    return load


@pytest.fixture
def handbooks(load):
    for path in HANDBOOKS.iterdir():
        load(path.read_text(encoding="utf-8"), path.name)
