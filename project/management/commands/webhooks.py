import time
from argparse import ArgumentParser
from typing import Any

from memory.jobs.job import Status
from memory.jobs.lease import recover
from memory.jobs.worker import pause, refreshed, work
from memory.management.base import CrewkeepCommand
from memory.management.options import add_actions
from memory.users import find_user
from memory.webhooks.models import SUBSCRIBABLE, Delivery, Webhook
from project.webhooks import add_webhook, find_delivery, find_webhook, send_again, send_test, switch

ACTIONS = {
    "add": "Register an address, and print its secret.",
    "list": "List the webhooks.",
    "on": "Turn a webhook on.",
    "off": "Turn a webhook off. It is never told of what happens meanwhile.",
    "remove": "Remove a webhook, with its deliveries.",
    "test": "Send a test event now.",
    "deliveries": "List a webhook's latest deliveries.",
    "resend": "Send a delivery again now, with the same id.",
}
LISTED = 50


class Command(CrewkeepCommand):
    help = "Tell other programs when a run ends or waits, and when a version of a document takes effect."

    def add_arguments(self, parser: ArgumentParser) -> None:
        actions = add_actions(parser, ACTIONS)
        add = actions["add"]
        add.add_argument("url", metavar="URL")
        add.add_argument("--event", action="append", help=f"One of {', '.join(SUBSCRIBABLE)}. By default, all.")
        add.add_argument("--user", help="Only this user's runs, and the documents that they may read.")
        add.add_argument("--crew", default="", help="Only this crew's runs.")
        for name in ("on", "off", "remove", "test", "deliveries"):
            actions[name].add_argument("webhook", metavar="ID", type=int)
        actions["resend"].add_argument("delivery", metavar="DELIVERY")

    def run(self, *, action: str, **options: Any) -> Any:
        match action:
            case "add":
                user = find_user(options["user"]) if options["user"] is not None else None
                events = options["event"] or ()
                webhook = add_webhook(url=options["url"], events=events, user=user, crew=options["crew"])
                return webhook_row(webhook) | {"secret": webhook.secret}
            case "on" | "off":
                switch(find_webhook(options["webhook"]), on=action == "on")
            case "remove":
                find_webhook(options["webhook"]).delete()
            case "deliveries":
                deliveries = find_webhook(options["webhook"]).deliveries.order_by("-created_at")
                return list(map(delivery_row, deliveries[:LISTED]))
            case "test":
                return attempted(send_test(find_webhook(options["webhook"])))
            case "resend":
                delivery = find_delivery(options["delivery"])
                send_again(delivery)
                return attempted(delivery)
        return list(map(webhook_row, Webhook.objects.select_related("user")))

    def show(self, result: Any) -> None:
        if "secret" in result:
            self.say(result["secret"])
            self.warn(f"Webhook {result['id']} is registered. Give its receiver this secret, which is not shown again.")
        elif result:
            rows = result if isinstance(result, list) else [result]
            cells = ([", ".join(cell) if isinstance(cell, list) else cell for cell in row.values()] for row in rows)
            self.table([name.replace("_", " ").capitalize() for name in rows[0]], cells)
        else:
            self.say("There are none.")

    def failure(self, result: Any) -> str | None:
        return result["error"] if self.options["action"] in ("test", "resend") else None


def attempted(delivery: Delivery) -> dict[str, Any]:
    """After one attempt, which a server's worker may have been quicker to start."""
    work(Delivery, delivery.pk)
    started = time.monotonic()
    while refreshed(delivery).status == Status.RUNNING:
        recover(delivery.row())
        pause(started)
    return delivery_row(delivery)


def webhook_row(webhook: Webhook) -> dict[str, Any]:
    return {
        "id": webhook.pk,
        "host": webhook.host,
        "events": webhook.events,
        "user": webhook.user and webhook.user.username,
        "crew": webhook.crew,
        "active": webhook.is_active,
    }


def delivery_row(delivery: Delivery) -> dict[str, Any]:
    fields = ("event", "status", "attempt", "created_at", "due_at", "error")
    return {"id": delivery.message_id} | {name: getattr(delivery, name) for name in fields}
