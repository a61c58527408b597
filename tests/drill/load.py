"""What the users do. Each step is one run, and some have a message, a fact or an upload beside it."""

import random
import time

from tests.drill.approvals import Approvals
from tests.drill.flows import Flows
from tests.drill.forgetting import Secrets
from tests.drill.memories import Memories
from tests.drill.runs import Runs
from tests.drill.streams import Streams
from tests.drill.uploads import Uploads

# How often each comes in 25 steps. They are dealt like cards, so even a short drill has them all.
RUNS = {"question": 16, "watched question": 3, "md": 1, "docx": 1, "crew": 1, "Flow": 1, "reviewed Flow": 2}
EXTRAS = {"sent message": 3, "logged message": 3, "fact": 3, "notice": 1, None: 15}
# Forgetting clears runs, of which the audit can then say less. So most users never forget.
ONE_FORGETS_IN = 4


class Script:
    """The kind of run and of extra for each step."""

    def __init__(self, *, seed, steps, scans):
        chance = random.Random(seed)
        self.runs = deal(RUNS, steps, chance)
        self.extras = deal(EXTRAS, steps, chance)
        free = [step for step in range(steps) if not self.extras[step]]
        for step in chance.sample(free, scans):
            self.extras[step] = "scan"


def deal(deck, count, chance):
    cards = []
    while len(cards) < count:
        cards += chance.sample(list(deck), counts=deck.values(), k=sum(deck.values()))
    return cards[:count]


class Person:
    """One user. Each of their activities keeps its own record of what was acknowledged, and audits it."""

    def __init__(self, number, client, stranger, *, seed):
        self.client = client
        self.random = random.Random(f"{seed} {number}")
        self.forgets = number % ONE_FORGETS_IN == 0
        self.runs = Runs(client)
        self.flows = Flows(client, self.runs)
        self.approvals = Approvals(client, self.random)
        self.streams = Streams(client, stranger, self.random)
        self.memories = Memories(client, self.random)
        self.secrets = Secrets(client, self.random)
        self.uploads = Uploads(client)

    def perform(self, script, steps, pause):
        """Take their steps of one wave, and then decide the drafts that wait for them."""
        for step in steps:
            time.sleep(self.random.uniform(0, pause))
            if self.forgets:
                self.secrets.take_turn(step)
            if script.extras[step]:
                self._add_extra(script.extras[step], step)
            self._run(script.runs[step], step)
        self.approvals.decide_waiting()

    def attend(self):
        """Do what their runs wait for. Return whether there was anything."""
        return any([self.approvals.decide_waiting(), self.runs.retry_failed()])

    def audit(self):
        yield from self.runs.audit(has_forgotten=bool(self.secrets.forgotten))
        for activity in (self.flows, self.approvals, self.streams, self.memories, self.secrets, self.uploads):
            yield from activity.audit()

    def _run(self, kind, step):
        match kind:
            case "question":
                self.runs.ask(step)
            case "watched question":
                self.streams.watch(self.runs.ask(step))
            case "md" | "docx":
                self.runs.ask(step, report=kind)
            case "crew":
                self.runs.start(step, "sales-analysis", figures=f"{self.client.mark} 10")
            case "Flow" | "reviewed Flow":
                self.flows.start(step, needs_review=kind == "reviewed Flow")

    def _add_extra(self, kind, step):
        actions = {
            "sent message": self.memories.send_message,
            "logged message": self.memories.log_message,
            "fact": self.memories.remember,
            "notice": self.uploads.upload_notice,
            "scan": self.uploads.upload_scan,
        }
        actions[kind](step)
