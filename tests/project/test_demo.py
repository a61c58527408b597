import re
import shlex

from memory.knowledge.models import Version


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
    for _ in range(2):
        command(*re.findall(r"crewkeep (demo .*)", printed)[0].split())
    assert not Version.objects.in_force().exists()
