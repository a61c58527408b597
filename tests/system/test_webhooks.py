import pytest
import standardwebhooks

from tests.support.processes import wait_until
from tests.support.webhook import Webhook

END_RUNS = """
from memory.jobs.job import cancel
from memory.users import get_user
from pipelines.models import Run
for number in range({count}):
    cancel(Run.objects.create(user=get_user("alice"), crew="{crew}", key=f"{crew}{{number}}", status="waiting"))
"""
HURRY = "from memory.webhooks.models import Delivery; Delivery.objects.update(due_at=None)"


@pytest.mark.parametrize("size", ["crewkeep", "clustered"])
@pytest.mark.processes
def test_every_event_arrives_with_one_id_despite_a_killed_sender_and_a_receiver_that_hangs_and_fails(request, size):
    site = request.getfixturevalue(size)
    site.env |= {"CREWKEEP_LEASE_SECONDS": "3", "CREWKEEP_MAX_ATTEMPTS": "1"}
    site.env |= {"CREWKEEP_WEBHOOK_TIMEOUT_SECONDS": "600"}

    def start():
        if size == "crewkeep":
            return site.serve()
        return site.worker()

    with Webhook(status=None) as receiver, Webhook() as bystander:
        secret = site.json("webhooks", "add", receiver.url, "--crew", "mine")["secret"]
        site.run("webhooks", "add", bystander.url, "--crew", "other")
        site.python(END_RUNS.format(count=12, crew="mine"))
        sender = start()
        wait_until(lambda: len(receiver.requests) >= 8, what="every place to hang")

        site.python(END_RUNS.format(count=3, crew="other"))
        wait_until(lambda: len(bystander.received) >= 3, what="the other receiver's events")

        sender.kill()
        receiver.status = 503
        start()
        if size == "clustered":
            site.worker("--queue", "maintenance")
            site.start("beat")
        wait_until(lambda: len(ids(each for each in receiver.requests if each.status)) == 12, what="each to fail")
        receiver.status = 200
        site.python(HURRY)
        wait_until(lambda: len(ids(receiver.accepted)) == 12, seconds=180, what="each to arrive")

    events = [standardwebhooks.Webhook(secret).verify(each.body, each.headers) for each in receiver.accepted]
    assert {event["data"]["key"] for event in events} == {f"mine{number}" for number in range(12)}
    assert len({(each.headers["webhook-id"], each.body) for each in receiver.requests}) == 12


def ids(requests):
    return {each.headers["webhook-id"] for each in requests}
