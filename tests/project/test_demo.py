import re
import shlex

import pytest
from django.core.management import CommandError

from memory.knowledge.models import Version
from project.accounts import set_up_person

QUESTION = "How many days of annual leave do I get?"


def test_the_demo_answers_a_question_from_each_handbook_and_can_be_repeated(command):
    command("demo")

    english, chinese = (exchange["citations"][0] for exchange in command("demo"))

    assert (english["document"], english["clause"]) == ("demo-staff-handbook.md", "2.1")
    assert (chinese["document"], chinese["clause"]) == ("demo-员工手册.md", "第七条")
    assert Version.objects.count() == 2


def test_what_the_demo_says_to_try_next_works(command):
    printed = command("demo", json=False)

    asks = re.findall(r"crewkeep (ask .*?)  ", printed)
    assert [command(*shlex.split(line))["citations"][0]["clause"] for line in asks] == ["2.2", "1.3"]


def test_the_handbooks_can_be_taken_out_of_search_and_loaded_again(command):
    command("demo")

    for _ in range(2):
        command("demo", "--remove")
    assert not Version.objects.in_force().exists()

    assert all(exchange["citations"] for exchange in command("demo"))


@pytest.fixture
def load_parking(command, tmp_path):
    (tmp_path / "parking.md").write_text("Article 1 Cars are left in the yard.")
    return lambda *options: command("ingest", tmp_path / "parking.md", *options)


@pytest.mark.parametrize("real_first", [False, True])
def test_the_handbooks_answer_only_the_demo_once_a_real_document_exists(command, load_parking, admin_user, real_first):
    if not real_first:
        command("demo")
        assert command("ask", QUESTION)["citations"]

    load_parking("--collection", "demo")

    assert [each["citations"][0]["document"][:5] for each in command("demo")] == ["demo-", "demo-"]
    for name in ("local", admin_user.username):
        assert command("ask", QUESTION, "--user", name)["citations"] == []
    assert {hit["document"] for hit in command("search", f"{QUESTION} And cars?")} == {"parking.md"}


def test_a_person_who_logs_in_as_demo_is_a_real_user(command, load_parking):
    command("demo")
    load_parking()

    set_up_person(name="demo", password="correct horse battery")

    assert command("ask", QUESTION, "--user", "demo")["citations"] == []


@pytest.mark.parametrize("name", ["demo", "Demo"])
def test_the_demo_works_beside_a_restricted_collection_with_its_name(command, name):
    command("collections", "restrict", name, "sales")

    assert all(exchange["citations"] for exchange in command("demo"))


def test_a_real_text_cannot_become_a_version_of_a_handbook(command, load_parking):
    command("demo")

    with pytest.raises(CommandError, match="cannot share the name"):
        load_parking("--name", "demo-staff-handbook.md")
