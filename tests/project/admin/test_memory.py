from datetime import timedelta

import pytest
from django.contrib.admin.models import LogEntry
from django.utils import timezone

from archive.archiving import archive
from memory.blocks import read_blocks
from memory.facts.remembering import remember
from memory.models import Block, Conversation, Distillation, Fact, Message, RecallLog
from memory.recall import recall
from tests.support.memories import say

FIELDS = {"type": "profile", "scope": "/work/place", "key": "city", "importance": 0.5}


def active_texts():
    return sorted(Fact.objects.active().values_list("text", flat=True))


def test_facts_are_filtered_by_user_state_and_whole_scope_segments(admin, fact, user, other_user):
    newer = remember(user=user, text="Works in Chengdu.", key="city", scope="/work/place")
    other = remember(user=other_user, text="Likes tea.", scope="/workshop")

    assert admin.list(Fact, user__username="bob") == [other]
    assert admin.list(Fact, scope="/work") == [newer, fact]
    assert admin.list(Fact, state="superseded") == [fact]
    assert admin.list(Fact, q="chengdu", state="active") == [newer]


def test_a_fact_is_added_for_a_user_or_a_team_and_a_secret_is_refused(admin, user):
    admin.submit(Fact, "add_fact", user="alice", text="Likes tea.", categories="food，drink", **FIELDS)
    admin.submit(Fact, "add_fact", team="sales", text="The quarter ends in March.", **FIELDS)
    refusal = admin.submit(Fact, "add_fact", user="alice", text="My password is hunter2!x", **FIELDS)

    assert [(str(fact.memory), sorted(fact.categories)) for fact in Fact.objects.order_by("created_at")] == [
        ("alice", ["drink", "food"]),
        ("team sales", []),
    ]
    assert refusal.context["form"].non_field_errors()


def test_an_edit_is_a_new_version_that_is_embedded_again(admin, fact, with_embedder):
    page = admin.act("edit", fact, text="Works in Chengdu.", from_detail="yes", **FIELDS)

    edited = Fact.objects.active().get()
    assert page.context["original"] == edited
    assert [version for version, _ in page.context["timeline"]] == [fact, edited]
    assert edited.embedding.vector


def test_a_fact_shows_its_source_as_text_and_when_it_was_recalled(admin, fact, user):
    recall(user=user, query="Where is the Suzhou office?")

    page = admin.read(fact)

    assert "I work in &lt;b&gt;Suzhou&lt;/b&gt; now." in page
    assert "Where is the Suzhou office?" in page
    assert 'value="retire" class="button operate">Retire<' in page
    assert str(fact.pk) in admin.read(RecallLog.objects.get())


def test_facts_are_pinned_merged_retired_and_restored(admin, fact, user):
    twin = remember(user=user, text="The office is in Suzhou.")

    admin.act("pin", fact)
    admin.act("merge", fact, twin)
    assert active_texts() == ["Works in Suzhou."]
    admin.act("retire", fact)
    assert active_texts() == []
    admin.act("restore", fact)

    assert Fact.objects.active().get().pinned


def test_facts_of_two_users_are_not_merged(admin, fact, other_user):
    admin.act("merge", fact, remember(user=other_user, text="Works in Suzhou."))

    assert Fact.objects.active().count() == 2


def test_forgetting_asks_first_and_leaves_no_copy_in_the_admin_log(admin, fact):
    admin.act("pin", fact)
    assert "I work in &lt;b&gt;Suzhou" in admin.act("forget", fact, confirmed=False).text
    assert Fact.objects.exists()

    admin.act("forget", fact, from_detail="yes")

    assert (Fact.objects.count(), Message.objects.count(), LogEntry.objects.count()) == (0, 0, 2)
    assert "Suzhou" not in str(list(LogEntry.objects.values()))


def test_the_recall_tester_explains_scores_and_leaves_no_trace(admin, staff, fact):
    def hits(who):
        return who.submit(Fact, "test_recall", user="alice", query="Suzhou").context["hits"]

    assert {hit.kind for hit, _ in hits(admin)} == {"fact", "message"}
    ((hit, shares),) = hits(staff("view_fact"))
    assert sum(shares) == pytest.approx(hit.score, abs=0.01)
    assert not RecallLog.objects.exists()


def test_distillation_is_previewed_then_done_then_undone(admin, user):
    then = timezone.now() - timedelta(days=2)
    remember(user=user, text="Is on call.", at=then, expires_at=then + timedelta(days=1))

    assert "Is on call." in admin.submit(Distillation, "preview", user="alice").text
    assert Fact.objects.get().state == "expired"
    admin.submit(Distillation, "preview", user="alice", confirmed="yes")
    assert Fact.objects.get().state == "retired"
    assert "Is on call." in admin.read(Distillation.objects.get())
    admin.act("undo", Distillation.objects.get())

    assert Fact.objects.get().state == "expired"


def test_a_block_is_edited_as_a_new_version(admin, user):
    admin.submit(Block, "add_block", user="alice", label="profile", text="Engineer.")
    page = admin.act("edit", Block.objects.get(), text="Manager.", from_detail="yes")

    assert [(block.text, block.version, block.author) for block in read_blocks(user=user)] == [("Manager.", 2, "admin")]
    assert "Engineer." in page.text
    assert admin.list(Block) == read_blocks(user=user)


@pytest.mark.django_db(transaction=True)
def test_an_archived_message_still_shows_in_its_transcript_and_as_a_source(admin, fact, settings):
    settings.CREWKEEP_CHAT_RETENTION_DAYS = 0
    archive()

    assert not Message.objects.exists()
    for row in (Conversation.objects.get(), fact):
        assert '<p class="text">I work in &lt;b&gt;Suzhou' in admin.read(row)


def test_the_confirmation_for_several_conversations_lists_what_goes_only_with_them_all(admin, user):
    for session in "ab":
        remember(user=user, text="Likes oolong", source=say(user, "I like oolong", session=session))

    assert "Likes oolong" in admin.act("forget", *user.conversations.all(), confirmed=False).text
    admin.act("forget", *user.conversations.all())

    assert (active_texts(), user.conversations.count()) == ([], 0)
