from datetime import date

from django.contrib.auth.models import Group
from django.core.files.uploadedfile import SimpleUploadedFile

from memory.jobs import wait_for
from memory.jobs.worker import drain
from memory.knowledge.access import set_readers
from memory.knowledge.models import Clause, Collection, Document, Ingestion, Reindex
from memory.knowledge.retrieval import search
from memory.users import OPERATOR
from pipelines.assistant.questions import ask


def hotel_rule():
    return " ".join(hit.text for hit in search("hotel", user=OPERATOR))


def test_several_files_are_uploaded_and_each_failure_shows_its_reason(staff):
    uploader = staff("add_document", "change_document")
    contents = {"leave.md": b"# Leave\nTwenty days.", "broken.pdf": b"%PDF-1.4 cut short", "old.doc": b"text"}

    accepted = uploader.submit(Document, "upload", files=[SimpleUploadedFile(*file) for file in contents.items()])
    assert "data-progress" in accepted.text
    assert ".docx" in accepted.text
    drain()

    page = uploader.client.get(uploader.url(Ingestion))
    assert "data-progress" not in page.text
    assert "leave.md, version 1" in page.text
    assert Ingestion.objects.get(filename="broken.pdf").error[:30] in page.text


def test_versions_are_compared_with_the_answers_that_cited_a_change(admin, user, document):
    admin.act("roll_back", document, version=document.versions.get(number=2).pk)
    wait_for(ask(user=user, question="What may a hotel cost?"))
    admin.act("restore_version", document, version=document.versions.get(number=2).pk)

    page = admin.read(document, "compare")
    assert "What may a hotel cost?" in admin.read(document, "outdated")

    assert "<del>300</del><ins>500</ins>" in page
    assert "Outdated answers (1)" in page
    assert "second class" not in page


def test_a_document_is_rolled_back_retired_and_restored(admin, document):
    admin.act("roll_back", document, version=document.versions.get(number=2).pk)
    assert "300" in hotel_rule()
    admin.act("retire", document, on=date(2025, 1, 1))
    assert hotel_rule() == ""
    admin.act("restore", document)

    assert "300" in hotel_rule()


def test_a_versions_clauses_and_original_are_reached_from_its_document(admin, document):
    first = document.versions.get(number=1)

    assert f"?version__id__exact={first.pk}" in admin.read(document)
    assert [clause.label for clause in admin.list(Clause, version__id__exact=first.pk)] == ["Article 1", "Article 2"]
    download = admin.client.get(admin.url(document, "original"), {"version": 1})
    assert download["Content-Disposition"].startswith("attachment")
    assert b"300" in download.getvalue()


def test_a_restricted_collection_is_hidden_from_staff_outside_it(staff, document):
    set_readers(collection=document.collection, groups=[Group.objects.create(name="finance")])
    outsider = staff("view_document", "view_clause")

    assert outsider.list(Document) == outsider.list(Clause) == []
    assert {outsider.client.get(outsider.url(document, page)).status_code for page in ("original", "compare")} == {404}


def test_a_full_reindex_is_queued(admin, document):
    admin.submit(Reindex, "start", full="on")

    assert drain() == []
    assert Reindex.objects.filter(depth=Reindex.Depth.FULL, status="succeeded").exists()


def test_unticking_restricted_with_a_group_still_chosen_is_refused(admin, document):
    collection, group = document.collection, Group.objects.create(name="finance")
    set_readers(collection=collection, groups=[group])

    assert "remove its groups too" in admin.submit(collection, "change", name="general", groups=[group.pk]).text

    admin.submit(collection, "change", name="general")
    assert not Collection.objects.get().is_restricted


def test_a_collection_with_documents_says_to_move_them_and_blames_no_permission(admin, document):
    for page in (admin.read(document.collection, "delete"), admin.act("delete_selected", document.collection).text):
        assert "Move them to another collection first" in page
        assert "permission" not in page


def test_too_many_files_are_refused_with_the_limit(admin):
    files = [SimpleUploadedFile(f"{number}.md", b"Text.") for number in range(101)]

    response = admin.submit(Document, "upload", files=files)

    assert (response.status_code, "choose up to 100 files" in response.text) == (413, True)
