"""Each kind of work has places of its own on a worker: no question waits behind a long crew, or a hung receiver."""

from django.db.models import Q

from memory.jobs.connections import ConnectionPool
from memory.jobs.turns import Lane
from memory.webhooks.models import Delivery
from pipelines.models import ApprovalMail, Run, TraceExport
from pipelines.runs.builtin import BUILTINS

# A crew needs a connection only between its calls. A question keeps one while the model answers.
CONNECTIONS_FOR_CREWS = 8
MAX_QUESTIONS = 16
PLACES_FOR_WEBHOOKS = 8


def lanes(places: int) -> list[Lane]:
    questions = Q(crew__in=[name for name, builtin in BUILTINS.items() if builtin.driver])
    answering = min(places, MAX_QUESTIONS)
    # These jobs need no connection while they wait for their servers.
    outgoing = ConnectionPool(2)
    return [
        Lane(Run.objects.filter(questions), answering, ConnectionPool(2 * answering)),
        Lane(Run.objects.exclude(questions), places, ConnectionPool(CONNECTIONS_FOR_CREWS)),
        Lane(Delivery.objects.all(), PLACES_FOR_WEBHOOKS, outgoing, owner="webhook"),
        Lane(ApprovalMail.objects.all(), 2, outgoing),
        Lane(TraceExport.objects.all(), 2, outgoing, owner="run"),
    ]
