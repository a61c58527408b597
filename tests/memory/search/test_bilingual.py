import numpy as np
import pytest

from memory.facts.remembering import remember
from memory.knowledge.ingestion import ingest
from memory.knowledge.maintenance import index_problem
from memory.knowledge.retrieval import search
from memory.recall import recall
from memory.recall.embeddings import reindex_memories
from memory.search.embedders import get_embedder
from memory.search.embedders.bilingual import BilingualEmbedder
from memory.search.embedders.onnx import OnnxEmbedder
from memory.users import OPERATOR
from tests.support.embedding_server import MODEL

ENGLISH = """Article 1 A night in a hotel may cost 300 euros.
Article 2 Passwords must be changed every ninety days.
Article 3 An employee can work from home on two days a week.
"""
CHINESE = """第一条 员工生病请假的，应当提交医生证明。
第二条 女职工生育享受九十八天产假。
第三条 工资于每月十日发放。
"""


def load(text, name):
    assert ingest(content=text.encode(), filename=name, user=OPERATOR)[0].status == "ready"


def test_english_is_embedded_as_by_the_english_model_and_loads_no_other():
    embedder = BilingualEmbedder(OnnxEmbedder(MODEL.model))

    np.testing.assert_allclose(embedder.embed_query("sick leave"), MODEL.embed_query("sick leave"), atol=1e-6)
    assert embedder.multilingual._model is None


@pytest.mark.parametrize(("query", "word"), [("向誰投訴？", "complaint"), ("Is there a contract?", "合同")])
def test_a_question_gets_keywords_in_the_other_language(settings, query, word):
    settings.CREWKEEP_EMBEDDER = "default"

    assert word in get_embedder().glosses(query).split()


@pytest.mark.slow
def test_a_question_finds_its_clause_in_either_language_beside_vectors_from_before(db, with_embedder, settings):
    load(ENGLISH, "handbook.txt")
    settings.CREWKEEP_EMBEDDER = "default"
    load(CHINESE, "手册.txt")
    questions = {
        "Does an employee need a doctor's note when ill?": "第一条",
        "How many days is maternity leave?": "第二条",
        "员工住酒店每晚最多花多少钱？": "Article 1",
        "密碼多久更換一次？": "Article 2",
        "工资哪天发？": "第三条",
        "Can I work remotely?": "Article 3",
    }

    assert index_problem() is None
    assert {question: search(question, user=OPERATOR)[0].clause for question in questions} == questions


@pytest.mark.parametrize("query", ["我不能吃什么？", "What food am I allergic to?"])
def test_chinese_memories_from_before_gain_their_meaning(user, with_embedder, settings, query):
    for text in ("我对花生过敏。", "我在成都的办公室工作。", "我的经理是王芳。"):
        remember(user=user, text=text)
    settings.CREWKEEP_EMBEDDER = "default"

    assert reindex_memories().embedded == 3
    assert recall(user=user, query=query)[0].text == "我对花生过敏。"
