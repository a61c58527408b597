from bs4 import BeautifulSoup

from memory.entities import Relation
from memory.facts.remembering import remember
from memory.models import Entity


def relate(user, *parts):
    remember(user=user, relations=[Relation(*parts)])
    return Entity.objects.get(memory__user=user, name=parts[2])


def drawn(response):
    return {text.text for text in BeautifulSoup(response.text, "html.parser").select("svg.neighbourhood text")}


def test_a_person_sees_an_entity_with_its_neighbours_and_merges_two(visitor, user, other_user):
    apollo = relate(user, "I", "work on", "Apollo")
    relate(user, "<b>王芳</b>", "负责", "阿波罗")
    foreign = relate(other_user, "Eve", "manages", "Hermes")
    url = f"/memory/entities/{apollo.pk}/"
    assert url in visitor.get("/memory/").text
    assert visitor.get(f"/memory/entities/{foreign.pk}/").status_code == 404
    assert "nothing else by that name" in visitor.post(url, {"other": "Hermes"}).text

    page = visitor.post(url, {"other": "阿波羅"}, follow=True)

    assert drawn(page) == {"Apollo", "You", "work on", "<b>王芳</b>", "负责"}
    assert "Apollo又叫阿波罗" in page.text
    listed = BeautifulSoup(visitor.get("/memory/entities/").text, "html.parser").select(".rows a")
    assert [link.text for link in listed] == ["<b>王芳</b>", "Apollo"]


def test_an_operator_sees_an_entity_and_merges_two(admin_client, user):
    chosen = [relate(user, "Tom", "manages", "Apollo").pk, relate(user, "Lena", "funds", "Apolo").pk]

    admin_client.post("/admin/memory/entity/", {"action": "merge", "_selected_action": chosen, "confirmed": "yes"})

    assert drawn(admin_client.get(f"/admin/memory/entity/{chosen[0]}/change/")) == {
        "Apollo",
        "Tom",
        "manages",
        "Lena",
        "funds",
    }


def test_an_operator_chooses_which_fact_stays_and_is_offered_the_pinned_one(admin_client, user):
    pinned, vague = remember(user=user, text="At 14 Hill Road", pinned=True), remember(user=user, text="Up north")
    chosen = {"action": "merge", "_selected_action": [pinned.pk, vague.pk]}
    form = BeautifulSoup(admin_client.post("/admin/memory/fact/", chosen).text, "html.parser")
    assert form.select_one("input[name=keep][checked]")["value"] == str(pinned.pk)

    admin_client.post("/admin/memory/fact/", chosen | {"confirmed": "yes", "keep": vague.pk})

    assert user.facts.active().get() == vague
