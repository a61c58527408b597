from memory.blocks import read_blocks, replace_block
from memory.facts.remembering import remember
from memory.recall import recall


def recalled(user):
    return [hit.text for hit in recall(user=user, query="work")]


def test_a_person_adds_corrects_and_deletes_a_fact(visitor, user):
    visitor.post("/memory/", {"text": "I work in Suzhou"})
    assert recalled(user) == ["I work in Suzhou"]

    page = visitor.post(f"/memory/{user.facts.get().pk}/", {"text": "I work in Chengdu"}, follow=True).text
    assert recalled(user) == ["I work in Chengdu"]
    assert "I work in Chengdu" in page
    assert "I work in Suzhou" not in page

    forget = f"/memory/{user.facts.active().get().pk}/forget/"
    assert "cannot be undone" in visitor.get(forget).text
    assert user.facts.count() == 2
    visitor.post(forget)
    assert not user.facts.exists()


def test_a_correction_of_a_fact_that_changed_meanwhile_is_refused_and_kept_in_the_form(visitor, user):
    url = f"/memory/{remember(user=user, text='I work in Suzhou').pk}/"
    visitor.post(url, {"text": "I work in Chengdu"})

    page = visitor.post(url, {"text": "I work in Wuxi"}).text

    assert "superseded" in page
    assert "I work in Wuxi</textarea>" in page
    assert recalled(user) == ["I work in Chengdu"]


def test_a_secret_is_refused_in_the_persons_language(visitor, user):
    page = visitor.post("/memory/", {"text": "My password is hunter2!x"}, headers={"Accept-Language": "zh-CN"})

    assert "机密信息" in page.text
    assert not user.facts.exists()


def test_facts_are_searched(visitor, user):
    for text in ("I like tea", "我喜欢靠窗的座位"):
        remember(user=user, text=text)

    page = visitor.get("/memory/", {"search": "靠窗"}).text

    assert "我喜欢靠窗的座位" in page
    assert "I like tea" not in page
    assert "No fact has those words" in visitor.get("/memory/?search=%00").text


def test_a_note_is_corrected_but_not_over_a_newer_version(visitor, user):
    replace_block(user=user, label="profile", text="Buyer")

    visitor.post("/memory/notes/profile/", {"text": "Seller", "version": 1})
    stale = visitor.post("/memory/notes/profile/", {"text": "Clerk", "version": 1})

    assert [block.text for block in read_blocks(user=user)] == ["Seller"]
    assert "has changed" in stale.text
