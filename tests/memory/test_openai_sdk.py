import pytest

# The import stands still at its first submodule, with the package already in sys.modules and none of its classes.
HALF_IMPORTED = """
import sys, threading, time
import openai

def stand_still(event, details):
    if event == "import" and details[0] == "httpx2.__version__":
        halfway.set()
        time.sleep(3)

halfway = threading.Event()
sys.addaudithook(stand_still)
threading.Thread(target=__import__, args=["httpx2"], daemon=True).start()
assert halfway.wait(30), "httpx2 was imported already"
"""


@pytest.mark.parametrize(
    ("imports", "client"),
    [
        ("from pipelines.llm.client import Endpoint, client_for", "client_for(Endpoint('m', '{url}', 'key'))"),
        ("from memory.search.embedders.endpoint import _client", "_client('{url}', 'key')"),
    ],
    ids=["chat model", "embedder"],
)
def test_a_client_works_while_another_thread_is_importing_httpx2(crewkeep, embedding_server, imports, client):
    pytest.importorskip("httpx2")
    crewkeep.forks = False
    request = f"{client.format(url=embedding_server.url)}.embeddings.create(model='served', input=['a', 'b'])"

    assert crewkeep.python(f"{imports}\n{HALF_IMPORTED}\nprint(len({request}.data))") == "2"
