import pytest
from django.contrib.auth.models import Permission
from django.core.files.uploadedfile import SimpleUploadedFile

from memory.jobs.worker import drain
from memory.knowledge.ingestion import ingest
from memory.knowledge.models import Document, Ingestion
from memory.users import OPERATOR
from tests.support.http import HANDBOOK, QUESTION, Api, error_of, restrict


@pytest.fixture
def editor(api, user):
    user.user_permissions.set(Permission.objects.filter(codename__in=["add_document", "change_document"]))
    return api


def upload(api, text=HANDBOOK, filename="handbook.md", **fields):
    return api.post("/api/v1/documents", {"file": SimpleUploadedFile(filename, text.encode()), **fields})


def test_an_upload_is_queued_and_then_its_clauses_and_original_can_be_read(editor):
    queued = upload(editor, filename="员工手册.md", collection="hr", effective="2024/1/5")
    drain()

    [result] = editor.ok("GET", f"/uploads/{queued.json()['id']}")["results"]
    [document] = editor.ok("GET", "/documents?collection=hr")["items"]
    path = f"/documents/{document['id']}"
    assert (queued.status_code, queued.json()["status"]) == (202, "queued")
    assert (result["document"], result["status"], result["clauses"]) == ("员工手册.md", "ready", 3)
    assert editor.ok("GET", f"{path}/versions")["items"][0]["effective"] == "2024-01-05"
    assert [row["clause"] for row in editor.ok("GET", f"{path}/clauses?offset=1")["items"]] == ["2", "3"]
    assert editor.send("GET", f"{path}/file").getvalue() == HANDBOOK.encode()


def test_a_file_that_cannot_be_read_says_why(editor):
    broken = upload(editor, "not a PDF", "rules.pdf").json()
    drain()

    [result] = editor.ok("GET", f"/uploads/{broken['id']}")["results"]
    assert result["status"] == "failed"
    assert "PDF" in result["error"]
    assert "save it as .docx" in upload(editor, filename="rules.doc").json()["error"]["message"]


def test_changing_documents_needs_djangos_permissions(api, user, handbook):
    user.user_permissions.set(Permission.objects.filter(codename="add_document"))
    path = f"/documents/{Document.objects.get().pk}"

    refused = [upload(api), *(api.send("POST", f"{path}/{action}") for action in ("retire", "restore", "rollback"))]

    assert {error_of(response) for response in refused} == {(403, "forbidden")}
    assert (Ingestion.objects.count(), Document.objects.get().retired_on) == (1, None)


def test_a_version_is_rolled_back_and_a_document_retired_and_both_are_undone(editor, handbook):
    ingest(content=HANDBOOK.replace("25", "30").encode(), filename="handbook.md", user=OPERATOR)
    path = f"/documents/{Document.objects.get().pk}"

    steps = ["rollback", "restore?version=2", "retire", "restore"]

    assert [editor.ok("POST", f"{path}/{step}")["version"] for step in steps] == [1, 2, None, 2]
    assert error_of(editor.send("POST", f"{path}/restore")) == (409, "conflict")
    assert "25 days" in editor.ok("GET", f"{path}/clauses?version=1")["items"][1]["text"]


def test_search_gives_what_the_command_gives(api, handbook, command):
    hits = api.ok("POST", "/search", {"query": QUESTION, "limit": 2})["items"]

    assert hits[0]["clause"] == "2"
    assert hits == command("search", QUESTION, "--limit", 2)
    assert api.ok("POST", "/search", {"query": QUESTION, "as_of": "2001-01-01"})["items"] == []


def test_a_restricted_collection_is_found_only_by_its_readers(api, user, other_user, handbook):
    restrict("general", user)
    outsider = Api(other_user)

    for path, body in [("/documents", None), ("/search", {"query": QUESTION})]:
        assert api.ok("POST" if body else "GET", path, body)["items"]
        assert outsider.ok("POST" if body else "GET", path, body)["items"] == []


def test_an_upload_to_a_name_like_a_restricted_collections_is_refused_without_naming_that(editor):
    restrict("board")

    response = upload(editor, collection="Board")

    assert error_of(response) == (409, "conflict")
    assert "board" not in response.text
    assert not Ingestion.objects.exists()


def test_an_upload_says_that_it_made_an_open_collection(editor):
    queued = upload(editor, collection="hr").json()
    drain()

    [warning] = editor.ok("GET", f"/uploads/{queued['id']}")["results"][0]["warnings"]
    assert "open to everybody" in warning


def test_a_pending_retirement_is_shown_although_a_later_version_is_loaded(editor, handbook):
    path = f"/documents/{Document.objects.get().pk}"
    editor.ok("POST", f"{path}/retire?on=2990-01-01")

    upload(editor, HANDBOOK.replace("25", "30"), effective="2991-01-01")
    drain()

    assert editor.ok("GET", path)["retired_on"] == "2990-01-01"
    assert editor.ok("POST", f"{path}/restore")["retired_on"] is None
