"""Staff with every permission, who are not in a restricted collection's groups."""

import pytest
from django.contrib.auth.models import Group, Permission, User
from django.core.files.uploadedfile import SimpleUploadedFile

from memory.jobs.worker import drain
from memory.knowledge.ingestion import ingest, upload
from memory.knowledge.models import Clause, Collection, Document, Ingestion
from memory.users import OPERATOR
from project.models import Token
from tests.support.http import restrict

SECRET = "zebrafinch"
TEXT = b"Article 1 The bonus is 9000."
PASSWORDS = {"password1": "correct horse battery", "password2": "correct horse battery", "usable_password": "true"}


@pytest.fixture
def outsider(staff):
    return staff(*Permission.objects.values_list("codename", flat=True))


@pytest.fixture
def board(user):
    """A collection that only `user` may read, beside an open one."""
    restrict("board", user)
    ingest(content=TEXT, filename=f"{SECRET}.md", collection="board", user=OPERATOR)
    ingest(content=TEXT, filename="open.md", user=OPERATOR)
    return Collection.objects.get(name="board")


def join(outsider, group):
    User.objects.get(pk=outsider.client.session["_auth_user_id"]).groups.add(Group.objects.get(name=group))


@pytest.mark.slow
def test_no_upload_shows_them_a_restricted_file_name(board, outsider, command):
    def load(filename, content=TEXT, **options):
        ingest(content=content, filename=filename, user=OPERATOR, **options)

    load("open.pdf", b"%PDF-1.4 cut short")
    load(f"{SECRET}.md")
    load(f"{SECRET}.md", collection="general")
    load(f"{SECRET}-2.pdf", b"%PDF-1.4 cut short", name=f"{SECRET}.md")
    load(f"{SECRET}-3.pdf", b"%PDF-1.4 cut short", collection="board")
    for collection in ("", "general"):
        load(
            "ready.jsonl",
            b'{"document": "%b.md", "clause": "1", "text": "No."}' % SECRET.encode(),
            collection=collection,
        )
    load(f"{SECRET}-moved.md")
    command("documents", "move", f"{SECRET}-moved.md", "board")
    upload(content=TEXT, filename=f"{SECRET}-queued.md", collection="board", user=OPERATOR)
    pages = ["/admin/", outsider.url(Ingestion), *(outsider.url(row, "change") for row in Ingestion.objects.all())]
    pages += [outsider.url(row, "history") for row in Ingestion.objects.all()]

    assert [page for page in pages if SECRET in outsider.client.get(page, follow=True).text] == []
    assert {row.filename for row in outsider.list(Ingestion)} == {"open.md", "open.pdf"}
    assert "open.pdf" in outsider.client.get("/admin/").text

    Collection.objects.filter(pk=board.pk).update(name="directors")
    assert len(outsider.list(Ingestion)) == 2
    join(outsider, "board")
    assert {f"{SECRET}.md", f"{SECRET}-2.pdf", f"{SECRET}-moved.md"} <= {
        row.filename for row in outsider.list(Ingestion)
    }


@pytest.mark.slow
def test_no_other_page_shows_them_a_restricted_document(board, outsider):
    hidden = [board, board.documents.get(), Clause.objects.get(version__document__collection=board)]
    pages = [outsider.url(type(row)) for row in hidden]
    pages += [outsider.url(row, page) for row in hidden for page in ("change", "history", "delete")]
    pages += ["/admin/autocomplete/?app_label=knowledge&model_name=version&field_name=document"]
    pages += [outsider.url(Document, "upload")]

    texts = [outsider.client.get(page, follow=True).text for page in pages]
    texts += [outsider.act("delete_selected", board).text]
    texts += [outsider.act("move", Document.objects.get(name="open.md"), confirmed=False).text]

    assert not any(SECRET in text or ">board" in text for text in texts)


def test_they_cannot_lift_the_restriction(board, outsider, user):
    group, general = Group.objects.get(), Collection.objects.get(name="general")
    me = User.objects.get(is_staff=True)

    outsider.submit(board, "change", name="board")
    outsider.submit(board, "delete", post="yes")
    outsider.act("move", board.documents.get(), collection=general.pk)
    outsider.act("move", general.documents.get(), collection=board.pk)
    outsider.submit(group, "change", name="former")
    outsider.submit(group, "delete", post="yes")
    outsider.act("delete_selected", group, post="yes")
    for person in (me, user):
        outsider.submit(person, "change", is_active="on", groups=[group.pk] if person == me else [])

    assert Collection.objects.get(is_restricted=True, groups__name="board", groups__user=user) == board
    assert (board.documents.get().name, group.user_set.get()) == (f"{SECRET}.md", user)


@pytest.mark.parametrize("is_active", [True, False])
def test_they_cannot_become_one_of_its_readers(board, outsider, user, other_user, is_active):
    User.objects.filter(pk=user.pk).update(is_active=is_active)

    for person in (user, other_user):
        outsider.client.post(f"/admin/auth/user/{person.pk}/password/", PASSWORDS)
        outsider.submit(Token, "issue", user=person.username)

    assert [User.objects.get(pk=each.pk).has_usable_password() for each in (user, other_user)] == [False, True]
    assert Token.objects.get().user == other_user


def test_staff_cannot_become_someone_with_a_permission_that_they_lack(staff, user):
    user.user_permissions.add(Permission.objects.get(codename="change_document"))

    staff("add_token").submit(Token, "issue", user=user.username)

    assert not Token.objects.exists()


def test_a_reader_among_the_staff_moves_its_documents_and_opens_it(board, outsider):
    join(outsider, "board")

    outsider.act("move", Document.objects.get(name="open.md"), collection=board.pk)
    outsider.submit(board, "change", name="board")

    assert Document.objects.filter(collection=board, collection__is_restricted=False).count() == 2


def test_an_uploads_collection_is_chosen_from_those_that_its_user_reads(board, admin, outsider):
    def send(who, collection):
        return who.submit(Document, "upload", files=[SimpleUploadedFile("pay.md", TEXT)], collection=collection)

    for who, collection in [(admin, "Board"), (admin, "new"), (outsider, "board")]:
        assert list(send(who, collection).context["form"].errors) == ["collection"]
    assert "board (restricted)" in admin.read(Document, "upload")

    send(admin, "board")
    drain()
    assert Document.objects.get(name="pay.md").collection == board


def test_no_open_collection_is_given_a_name_that_a_restricted_one_has_or_had(board, admin):
    general = Collection.objects.get(name="general")
    for name in ("directors", "Directors"):
        admin.submit(board, "change", name=name, is_restricted="on")

    for name in ("board", "BOARD", "directors"):
        assert "name" in admin.submit(Collection, "add", name=name).context["adminform"].form.errors
        assert "name" in admin.submit(general, "change", name=name).context["adminform"].form.errors

    assert {collection.name for collection in Collection.objects.all()} == {"Directors", "general"}
