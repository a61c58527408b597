import json
import socket
import sys
from pathlib import Path

import numpy as np
import pytest
from django.core.management import call_command
from django.core.management.base import SystemCheckError
from huggingface_hub import try_to_load_from_cache

from memory.search.embedders import EmbedderError, get_embedder
from memory.search.embedders.endpoint import EndpointEmbedder
from memory.search.embedders.onnx import OnnxEmbedder
from memory.search.embedders.pytorch import SentenceTransformersEmbedder
from tests.support.embedding_server import MODEL

TEXTS = ["Taxi fares are reimbursed. " * 12, "Sick leave", "Passwords must be changed every ninety days."]


@pytest.fixture
def model_folder(tmp_path):
    MODEL.embed_query("download")
    cached = Path(try_to_load_from_cache(MODEL.model, "tokenizer.json")).parent
    (tmp_path / "tokenizer.json").symlink_to(cached / "tokenizer.json")
    (tmp_path / "model.onnx").symlink_to(cached / "onnx" / "model_quantized.onnx")
    return tmp_path


def test_vectors_are_of_unit_length_and_in_the_order_of_their_texts():
    vectors = MODEL.embed_documents(TEXTS)

    np.testing.assert_allclose(np.linalg.norm(vectors, axis=1), 1, rtol=1e-5)
    assert all(vector @ MODEL.embed_query(text) > 0.98 for vector, text in zip(vectors, TEXTS, strict=True))
    assert (vectors @ MODEL.embed_query("I am ill")).argmax() == 1


@pytest.mark.parametrize(
    ("text", "understood"),
    [
        ("Café rules", True),
        ("5 μg", True),
        ("Is 年假 the same as annual leave?", True),
        ("中国人", False),
        ("VPN 密码多久更换", False),
        ("ลาป่วย", False),
    ],
)
def test_an_english_model_knows_which_texts_it_cannot_read(text, understood):
    assert MODEL.understands(text) is understood


def test_a_downloaded_model_loads_without_the_network(monkeypatch):
    expected = MODEL.embed_query("leave")
    attempts = []
    monkeypatch.setattr(socket.socket, "connect", lambda _, address: attempts.append(address))
    monkeypatch.setattr(socket, "getaddrinfo", lambda host, *_, **__: attempts.append(host))

    assert OnnxEmbedder(MODEL.model).embed_query("leave") @ expected > 0.999
    assert attempts == []


@pytest.mark.parametrize("pooling", [{"pooling_mode_cls_token": True}, {"pooling_mode": "cls"}])
def test_a_model_in_a_folder_is_pooled_as_its_configuration_says(model_folder, pooling):
    assert OnnxEmbedder(str(model_folder)).embed_query("leave") @ MODEL.embed_query("leave") > 0.999

    (model_folder / "1_Pooling").mkdir()
    (model_folder / "1_Pooling" / "config.json").write_text(json.dumps(pooling))

    assert OnnxEmbedder(str(model_folder)).embed_query("leave") @ MODEL.embed_query("leave") < 0.9


def test_a_folder_without_a_model_says_what_it_needs(tmp_path):
    with pytest.raises(EmbedderError, match=r"tokenizer\.json.*CREWKEEP_EMBEDDER=none"):
        OnnxEmbedder(str(tmp_path)).embed_query("leave")


def test_a_model_that_cannot_be_downloaded_names_the_way_out(crewkeep, tmp_path):
    (tmp_path / "rules.md").write_text("# Leave\n\nTen days a year.")
    offline = {"HF_HUB_CACHE": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1", "CREWKEEP_EMBEDDER": MODEL.name}

    assert "CREWKEEP_EMBEDDER=none" in crewkeep.error("ingest", tmp_path / "rules.md", **offline)


def test_a_model_that_needs_the_extra_gives_the_command_that_installs_it(monkeypatch):
    monkeypatch.setitem(sys.modules, "sentence_transformers", None)

    with pytest.raises(EmbedderError, match=r"pip install '\.\[sentence-transformers\]'`\.$"):
        SentenceTransformersEmbedder("any").embed_query("leave")


@pytest.mark.parametrize("name", ["minilm", "onnx:", "torch:model"])
def test_a_wrong_setting_is_explained_by_the_system_check(settings, name):
    settings.CREWKEEP_EMBEDDER = name

    with pytest.raises(SystemCheckError, match="onnx:NAME_OR_FOLDER"):
        call_command("check", tags=["crewkeep"])


def test_a_server_gets_batches_and_its_vectors_are_put_back_in_order(embedding_server):
    vectors = get_embedder().embed_documents(["filler"] * 31 + TEXTS)

    assert vectors.shape == (34, 128)
    assert (vectors @ get_embedder().embed_query("I am ill")).argmax() == 32


def test_the_chat_models_key_goes_only_to_the_chat_models_server(embedding_server, settings):
    settings.CREWKEEP_LLM_API_KEY = "chat-key"
    get_embedder().embed_query("leave")
    settings.CREWKEEP_LLM_BASE_URL, settings.CREWKEEP_EMBEDDER_BASE_URL = embedding_server.url, ""
    get_embedder().embed_query("leave")

    assert embedding_server.keys == ["unused", "chat-key"]


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [
        (401, "{}", "HTTP 401"),
        (200, "<html>", "no embeddings"),
        (200, '{"data": [{"index": 0}]}', "no embeddings"),
        (200, '{"data": [{"index": 0, "embedding": [NaN]}]}', "no embeddings"),
    ],
)
def test_a_failing_server_is_explained(embedding_server, status, body, cause):
    embedding_server.status, embedding_server.body = status, body

    with pytest.raises(EmbedderError, match=cause):
        get_embedder().embed_query("leave")


def test_a_server_that_takes_ten_texts_a_call_is_soon_sent_no_more(embedding_server):
    embedder, calls = EndpointEmbedder("served"), []
    embedding_server.most_texts, embedding_server.on_request = 10, lambda: calls.append(1)
    texts = [f"Rule {number}" for number in range(32)]
    embedder.embed_documents(texts)
    calls.clear()

    assert len(embedder.embed_documents(texts)) == 32
    assert (embedding_server.texts, len(calls)) == (texts * 2, 4)


def test_a_text_past_the_servers_limit_is_cut_short_and_costs_the_others_nothing(embedding_server):
    embedder = EndpointEmbedder("served")
    embedding_server.most_characters = 200

    assert (embedder.embed_documents(TEXTS) @ embedder.embed_query("I am ill")).argmax() == 1
    assert TEXTS[0].startswith(embedding_server.texts[0])
    assert (embedding_server.texts[1:3], embedder.batch_size) == (TEXTS[1:], 32)


@pytest.mark.parametrize(
    ("model", "prefix", "sent"),
    [
        ("intfloat/multilingual-e5-large", "", ["passage: Leave", "query: leave"]),
        ("other", "ask:", ["Leave", "ask: leave"]),
    ],
)
def test_texts_get_the_prefixes_that_the_model_expects(embedding_server, settings, model, prefix, sent):
    settings.CREWKEEP_EMBEDDER, settings.CREWKEEP_EMBEDDER_QUERY_PREFIX = f"openai:{model}", prefix

    get_embedder().embed_documents(["Leave"])
    get_embedder().embed_query("leave")

    assert embedding_server.texts == sent


def test_e5_runs_from_its_weights_on_the_hub_with_its_prefixes():
    embedder = OnnxEmbedder("intfloat/e5-small-v2")

    assert (embedder.prefixes.query, embedder.prefixes.document) == ("query: ", "passage: ")
    assert (embedder.embed_documents(TEXTS) @ embedder.embed_query("I am ill")).argmax() == 1


@pytest.mark.exhaustive
def test_a_multilingual_model_matches_chinese_with_english(settings):
    pytest.importorskip("sentence_transformers", reason="needs the sentence-transformers extra")
    settings.CREWKEEP_EMBEDDER = "sentence-transformers:sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2"

    assert get_embedder().understands("病假")
    assert (get_embedder().embed_documents(TEXTS) @ get_embedder().embed_query("病假")).argmax() == 1
