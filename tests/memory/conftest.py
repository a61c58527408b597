import pytest

from tests.support.embedding_server import EmbeddingServer


@pytest.fixture
def embedding_server(settings):
    with EmbeddingServer() as server:
        settings.CREWKEEP_EMBEDDER = "openai:served"
        settings.CREWKEEP_EMBEDDER_BASE_URL = server.url
        yield server
