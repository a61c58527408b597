from pathlib import Path

import pytest
from django.contrib.auth.models import User
from huggingface_hub import try_to_load_from_cache

from memory.facts.remembering import remember
from memory.jobs.worker import drain
from memory.models import Embedding, Indexing
from memory.models.facts import get_memory
from memory.recall import embeddings
from memory.recall.embeddings import index_later, index_missing, reindex_memories, stale_vectors
from memory.search.embedders import get_embedder
from tests.support.memories import recalled, say

ALLERGY = "I am allergic to peanuts"
FOODS = "Which foods must be avoided?"


def test_a_message_is_found_by_keyword_at_once_and_by_meaning_once_indexed(
    user, with_embedder, django_capture_on_commit_callbacks
):
    say(user, ALLERGY)
    with django_capture_on_commit_callbacks(execute=True):
        index_later(user)
        index_later(user)
    assert (recalled(user, "peanuts"), recalled(user, FOODS)) == ([ALLERGY], [])

    assert drain() == []
    assert recalled(user, FOODS) == [ALLERGY]
    assert Indexing.objects.get().status == "succeeded"


@pytest.mark.parametrize("old_size", [384, 8])
def test_a_change_of_embedder_is_reported_and_reindexing_loses_nothing(user, with_embedder, settings, old_size):
    remember(user=user, text=ALLERGY)
    say(user, "I drive a red hatchback")
    reindex_memories()
    assert recalled(user, FOODS)[0] == ALLERGY
    old_name = settings.CREWKEEP_EMBEDDER
    for embedding in Embedding.objects.all():
        Embedding.objects.filter(pk=embedding.pk).update(vector=bytes(embedding.vector)[: 4 * old_size])
    folder = Path(try_to_load_from_cache(old_name.removeprefix("onnx:"), "tokenizer.json")).parent
    settings.CREWKEEP_EMBEDDER = f"onnx:{folder}"

    assert stale_vectors() == {old_name: 2}
    assert (recalled(user, "peanuts"), recalled(user, FOODS)) == ([ALLERGY], [])
    assert reindex_memories().embedded == 2
    assert (stale_vectors(), Embedding.objects.count()) == ({}, 2)
    assert (recalled(user, FOODS)[0], recalled(user, "car")[0]) == (ALLERGY, "I drive a red hatchback")


@pytest.mark.parametrize("dimensions", [slice(128, 256), slice(0, 256)])
def test_reindexing_notices_another_model_under_the_same_name(user, embedding_server, dimensions):
    remember(user=user, text=ALLERGY)
    assert (recalled(user, FOODS), reindex_memories().embedded) == ([ALLERGY], 0)
    embedding_server.dimensions = dimensions

    assert [reindex_memories().embedded for _ in range(2)] == [1, 0]
    assert recalled(user, FOODS) == [ALLERGY]


def test_memory_works_while_the_embedder_is_down_and_catches_up_later(user, settings, tmp_path, caplog):
    settings.CREWKEEP_EMBEDDER = f"onnx:{tmp_path}"
    remember(user=user, text=ALLERGY)
    assert recalled(user, "peanuts") == [ALLERGY]
    assert "CREWKEEP_EMBEDDER=none" in caplog.text

    settings.CREWKEEP_EMBEDDER = "onnx:Xenova/all-MiniLM-L6-v2"
    assert index_missing().memories_queued == 1
    drain()
    assert recalled(user, FOODS) == [ALLERGY]


def test_text_that_the_embedder_cannot_read_is_not_tried_again(user, with_embedder):
    say(user, "差旅报销需要部门经理审批")

    assert [reindex_memories().embedded for _ in range(2)] == [1, 0]
    assert recalled(user, FOODS) == []


def test_an_embedding_server_that_failed_is_not_asked_again_by_the_next_recall(user, embedding_server):
    remember(user=user, text=ALLERGY)
    embedding_server.status = 401

    assert [recalled(user, "peanuts") for _ in range(3)] == [[ALLERGY]] * 3
    assert embedding_server.texts.count("peanuts") == 1


def test_a_user_who_is_erased_during_a_reindex_does_not_stop_it(user, other_user, with_embedder, monkeypatch):
    for each in (user, other_user):
        say(each, ALLERGY)
    embed = get_embedder().embed_documents

    def embed_while_one_is_erased(texts):
        User.objects.filter(pk=user.pk).delete()
        return embed(texts)

    monkeypatch.setattr(get_embedder(), "embed_documents", embed_while_one_is_erased)
    monkeypatch.setattr(embeddings, "_memories_behind", lambda: [get_memory(user=user), get_memory(user=other_user)])

    assert reindex_memories().embedded == 1
