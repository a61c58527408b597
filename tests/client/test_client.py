from datetime import date

import httpx
import pytest
from crewkeep_client import Crewkeep, CrewkeepError, Failed, Refused, Unfinished, Unreachable, client, transport

from project.accounts import issue_token
from tests.support.http import HANDBOOK, QUESTION, QUOTE
from tests.support.processes import free_port
from tests.support.rights import let_upload


def lost(response):
    response.close()
    raise httpx.ReadError("The connection was reset.")


def bad_gateway(response):
    response.close()
    return httpx.Response(502, text="<h1>Bad Gateway</h1>")


@pytest.mark.slow
def test_a_document_is_uploaded_searched_and_cited(remote, user, tmp_path):
    let_upload(user)
    (tmp_path / "员工手册.md").write_text(HANDBOOK)

    upload = remote.upload(tmp_path / "员工手册.md", effective=date(2020, 1, 1))
    answer = remote.ask(QUESTION, session="周一", report="md", key="问题-1")

    assert [(each.document, each.status) for each in upload.results] == [("员工手册.md", "ready")]
    assert [each.version for each in remote.documents()] == [1]
    assert QUOTE in remote.search(QUESTION)[0].text
    assert remote.search(QUESTION, as_of=date(2019, 1, 1)) == []
    assert (answer.session, answer.citations[0].document) == ("周一", "员工手册.md")
    assert remote.get_answer(answer.run) == answer == remote.ask(QUESTION, report="md", key="问题-1")
    assert QUOTE in remote.download(answer.report).decode()
    with pytest.raises(Failed, match=r"\w"):
        remote.upload("empty.pdf", b"%PDF-1.4 and no more")


def test_memory_is_kept_listed_corrected_and_forgotten(remote, monkeypatch):
    monkeypatch.setattr(client, "PAGE", 2)
    facts = [remote.remember(f"My {thing} is number 12", scope="/things") for thing in ("locker", "desk", "bus")]
    remote.log_messages([{"role": "user", "content": "I keep a zebrafinch."}])

    corrected = remote.update_memory(facts[0].id, text="My locker is number 13")

    assert {fact.id for fact in remote.memories()} == {corrected.id, facts[1].id, facts[2].id}
    assert remote.recall("locker", kinds=["fact"])[0].text == "My locker is number 13"
    assert remote.recall("zebrafinch")[0].kind == "message"
    assert remote.forget(facts[1].id).facts == 1
    assert remote.forget_scope("/things", dry_run=True).dry_run
    assert len(list(remote.memories())) == 2
    assert remote.remember("Tom runs Apollo", relation=("Tom", "manages", "Apollo")).relations[0].predicate == "manages"


@pytest.mark.slow
def test_a_run_waits_is_decided_and_ends(remote, crew_that_asks):
    waiting = remote.run(crew_that_asks, {"topic": "sheep"})
    assert [each.id for each in remote.approvals()] == [waiting.approval.id]

    redone = remote.wait(remote.reject(waiting.run, waiting.approval.id, "Again."))
    done = remote.wait(remote.approve(redone.run, redone.approval.id))

    assert (done.status, done.output) == ("succeeded", list(remote.tasks(done.run))[-1].output)
    assert [run.run for run in remote.runs(status="succeeded")] == [done.run]
    assert crew_that_asks in {crew.name for crew in remote.crews()}


def test_work_that_has_not_succeeded_is_never_returned_as_a_result(remote, wire):
    wire.works = False
    with pytest.raises(Unfinished) as unfinished:
        remote.ask(QUESTION, timeout=0.05)
    queued = unfinished.value.result

    remote.cancel(queued.run)

    with pytest.raises(Failed, match="cancelled"):
        remote.wait(queued)
    assert remote.retry(queued.run).status == "queued"


def test_a_request_whose_answer_is_lost_is_carried_out_once(remote, wire, user):
    for call in (
        lambda: remote.start_question(QUESTION),
        lambda: remote.log_messages([{"role": "user", "content": "Hi"}]),
    ):
        wire.faults = [lost, bad_gateway]
        call()
        assert wire.faults == []

    assert (user.runs.count(), user.messages.filter(content="Hi").count()) == (1, 1)


def test_a_request_that_could_do_harm_twice_is_not_sent_again(remote, wire, user):
    fact = remote.remember("My locker is 12")
    wire.faults = [lost]

    with pytest.raises(Unreachable):
        remote.update_memory(fact.id, text="My locker is 13")

    assert [request.method for request in wire.requests] == ["POST", "PATCH"]


def test_a_rate_limit_is_waited_out_for_as_long_as_it_asks(remote, settings, monkeypatch):
    asked = []

    def pause(attempt, at_least):
        asked.append(at_least)
        settings.CREWKEEP_REQUESTS_PER_MINUTE = 0

    monkeypatch.setattr(transport, "pause", pause)
    settings.CREWKEEP_REQUESTS_PER_MINUTE = 1

    assert remote.recall("tea") == remote.recall("tea") == []
    assert [0 < seconds <= 60 for seconds in asked] == [True]


def test_a_refusal_has_the_servers_code_and_fields(remote, wire):
    with pytest.raises(Refused) as refused:
        remote.search("leave", limit=0)
    assert (refused.value.status, refused.value.code, list(refused.value.fields)) == (422, "invalid", ["limit"])

    for hostile in ("../crews", "..", "x?user=bob"):
        with pytest.raises(Refused, match="404 not_found"):
            remote.get_run(hostile)
    assert len(wire.requests) == 4


def test_a_proxys_login_page_is_a_refusal_and_no_result(remote, wire):
    def login_page(response):
        response.close()
        return httpx.Response(200, html="<h1>Log in</h1>\n\n")

    run = remote.start_question(QUESTION).run
    for call in (lambda: remote.get_run(run), lambda: list(remote.stream(run))):
        wire.faults = [login_page]
        with pytest.raises(Refused, match="not Crewkeep's"):
            call()


def test_a_service_token_reaches_each_user_apart(live_url, user):
    with Crewkeep(live_url, issue_token(user=user, service=True)) as service:
        service.for_user("bob").remember("My locker is 4417")

        assert [len(service.for_user(name).recall("locker")) for name in ("bob", "carol")] == [1, 0]
        assert service.recall("locker") == []


def test_a_missing_token_or_server_is_explained(wire):
    with pytest.raises(CrewkeepError, match="CREWKEEP_TOKEN"):
        Crewkeep()
    nowhere = Crewkeep(f"http://127.0.0.1:{free_port()}", "ck_secret", retries=2, http=httpx.Client(transport=wire))

    with pytest.raises(Unreachable):
        nowhere.forget("1")

    assert len(wire.requests) == 3
