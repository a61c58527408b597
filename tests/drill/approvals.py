"""A user's decisions. Each draft must be decided once, in the way that was acknowledged."""

from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from archive.cold.journals import whole_trace

DECISIONS = {"approve": "approved", "reject": "rejected"}


class Approvals:
    def __init__(self, client, random):
        self.client, self.random = client, random
        # The decisions that were acknowledged, by the id of their draft.
        self.acknowledged = defaultdict(set)

    def decide_waiting(self):
        """Return whether any waited. Each gets two requests at once: a double click, or two tabs that disagree."""
        waiting = self.client.get("/approvals")["items"]
        for approval in waiting:
            if approval["user"] != self.client.user.username:
                self.client.surprises[f"they were asked about a run of {approval['user']}"] += 1
            is_first = "Draft 1 " in approval["draft"]
            verbs = self.random.choices(list(DECISIONS), k=2) if is_first else ["approve", "approve"]
            with ThreadPoolExecutor(len(verbs)) as tabs:
                list(tabs.map(partial(self._decide, approval), verbs))
        return bool(waiting)

    def audit(self):
        stored = {}
        for run in self.client.user.runs.filter(approvals__isnull=False).distinct():
            trace = whole_trace(run)
            stored |= {approval.id: {approval.decision} for approval in trace.approvals}
            expected = [kind for approval in trace.approvals for kind in ("paused", approval.decision)]
            timeline = [event.kind for event in trace.events if event.kind in ("paused", *DECISIONS.values())]
            if timeline != expected:
                yield f"run {run.pk} went through {timeline}, and its drafts through {expected}"
        if stored != self.acknowledged:
            yield f"the stored decisions are {stored}, and the acknowledged ones {dict(self.acknowledged)}"

    def _decide(self, approval, verb):
        body = {"approval_id": approval["id"], "comment": f"Read by {self.client.mark}."}
        if self.client.send("POST", f"/runs/{approval['run']}/{verb}", json=body, accept=[409]).is_success:
            self.acknowledged[approval["id"]].add(DECISIONS[verb])
