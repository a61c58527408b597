import re

import standardwebhooks

from memory.jobs.worker import drain
from memory.knowledge.ingestion import ingest
from memory.users import OPERATOR
from memory.webhooks.models import Delivery, Webhook
from project.webhooks import add_webhook
from tests.support import webhook as receivers
from tests.support.http import restrict


def test_a_superuser_registers_a_webhook_tests_it_and_sends_again_what_failed(admin):
    with receivers.Webhook(status=503) as receiver:
        assert "a URL like" in admin.submit(Webhook, "register", url="nowhere", events=["run.failed"]).text
        page = admin.submit(Webhook, "register", url=receiver.url, events=["run.failed"]).text
        secret = re.search(r"whsec_[^<]+", page)[0]
        admin.act("test", Webhook.objects.get())
        drain()
        [delivery] = admin.list(Delivery, webhook__id__exact=Webhook.objects.get().pk)
        assert "The receiver answered 503." in admin.read(delivery)

        receiver.status = 200
        admin.act("send_again", delivery)
        drain()

    [arrived] = receiver.accepted
    assert standardwebhooks.Webhook(secret).verify(arrived.body, arrived.headers)["type"] == "webhook.test"
    assert arrived.headers["webhook-id"] == delivery.message_id
    assert secret not in admin.read(Webhook.objects.get())


def test_staff_register_none_and_learn_no_secret_and_no_restricted_name(staff, user):
    webhook = add_webhook(url="http://127.0.0.1:9/hook")
    ingest(content=b"Article 1 Bonus\nOne bird.", filename="board.txt", collection="board", user=OPERATOR)
    helper = staff("add_webhook", "view_webhook", "view_delivery")
    assert helper.list(Delivery) == [webhook.deliveries.get()]
    restrict("board", user)

    assert helper.list(Delivery) == []
    assert helper.submit(Webhook, "register", url=webhook.url, events=["run.failed"]).status_code == 403
    assert helper.client.get(helper.url(Webhook), {"secret__startswith": "whsec_A"}).status_code == 400
    assert helper.client.get(helper.url(Delivery), {"webhook__secret__startswith": "whsec_A"}).status_code == 400
