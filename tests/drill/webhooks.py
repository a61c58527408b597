"""Two webhooks: one for everything, and one for a single user. Each event must arrive signed, and under one id."""

import base64
import hmac
import json
from collections import Counter

from archive.cold.journals import whole_trace
from memory.knowledge.models import Version
from pipelines.models import Run
from project.webhooks import add_webhook

# The webhook's event for each event of a run's timeline.
TYPES = {"succeeded": "run.succeeded", "failed": "run.failed", "cancelled": "run.cancelled", "paused": "run.waiting"}


class Subscription:
    def __init__(self, receiver, *, user=None):
        self.receiver, self.user = receiver, user
        self.name = user.username if user else "everybody"
        self.secret = add_webhook(url=f"{receiver.url}/{self.name}", user=user).secret
        self.earlier_versions = versions(Version.objects.all())

    def audit(self):
        requests = [request for request in self.receiver.requests if request.path.endswith(f"/{self.name}")]
        bodies = {}
        for request in requests:
            message_id = request.headers["webhook-id"]
            if request.headers["webhook-signature"] != self._signature(request):
                yield f"{message_id} has a wrong signature"
            if bodies.setdefault(message_id, request.body) != request.body:
                yield f"{message_id} came with two bodies"
        accepted = {request.headers["webhook-id"] for request in requests if request.status == 200}
        events = [json.loads(bodies[message_id]) for message_id in accepted]
        yield from self._audit_runs([event for event in events if event["type"].startswith("run.")])
        yield from self._audit_documents([event for event in events if event["type"] == "document.effective"])

    def _signature(self, request):
        """Worked out here, since the library refuses a request that is five minutes old."""
        key = base64.b64decode(self.secret.removeprefix("whsec_"))
        signed = f"{request.headers['webhook-id']}.{request.headers['webhook-timestamp']}.".encode() + request.body
        return f"v1,{base64.b64encode(hmac.digest(key, signed, 'sha256')).decode()}"

    def _audit_runs(self, events):
        arrived = Counter((event["type"], event["data"]["run"], event["data"]["user"]) for event in events)
        happened = Counter()
        for run in (self.user.runs if self.user else Run.objects).select_related("user"):
            kinds = [event.kind for event in whole_trace(run).events if event.kind in TYPES]
            happened.update((TYPES[kind], str(run.pk), run.user.username) for kind in kinds)
        for event in happened | arrived:
            if happened[event] != arrived[event]:
                yield f"{event} happened {happened[event]} times, and arrived under {arrived[event]} ids"

    def _audit_documents(self, events):
        """A version that is replaced at once may never have been in force, so only the last one must be announced."""
        arrived = Counter((event["data"]["document"], event["data"]["version"]) for event in events)
        due = versions(Version.objects.in_force()) - self.earlier_versions
        for version in due | arrived.keys():
            if arrived[version] != 1:
                yield f"the version {version} was announced under {arrived[version]} ids"


def versions(rows):
    return set(rows.values_list("document__name", "number"))
