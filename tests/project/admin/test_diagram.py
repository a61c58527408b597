from memory.jobs import wait_for
from pipelines.models import Crew
from pipelines.runs.submission import submit
from tests.support.chat_server import Failure
from tests.support.shape_model import reply, source


def test_a_runs_page_draws_its_flow_with_its_progress(admin, user, chat_model, monkeypatch):
    monkeypatch.setenv("SCRIPTED_URL", chat_model.url)
    Crew.objects.create(name="looped", source=source("Looped"))
    chat_model.script(*[reply] * 5, Failure(401))
    run = wait_for(submit(crew="looped", user=user, inputs={}))

    page = admin.client.get(admin.url(run, "change"))

    diagram = page.context["diagram"]
    standings = [(box.name, box.standing) for box in sorted(diagram.boxes, key=lambda box: box.y)]
    assert standings == [("begin", "succeeded"), ("write", "failed"), ("check", "succeeded"), ("finish", "unreached")]
    assert sorted(arrow.label for arrow in diagram.arrows) == ["", "", "again", "enough"]
    assert "Done \N{MULTIPLICATION SIGN} 2" in page.text
