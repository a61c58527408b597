"""A user's runs of the Flow in `expenses/`. Each step must take effect once.

A step that was cut off runs again, so it may reach the outside service twice, but only with the same idempotency key.
A step that has finished must never reach it again.
"""

from pathlib import Path

from pipelines.models import Run

CREW = "expenses"
# As a folder, so that each attempt needs room on the disk for its copy.
SOURCE = Path(__file__).with_name(CREW)


class Flows:
    def __init__(self, client, runs):
        self.client, self.runs = client, runs
        # Whether each run needs a review, by its id.
        self.started = {}

    def start(self, step, *, needs_review):
        run_id = self.runs.start(step, CREW, claimant=self.client.mark, needs_review=needs_review)
        self.started[run_id] = needs_review

    def audit(self):
        effects = self.client.stack.accounts.received
        for run in Run.objects.filter(pk__in=self.started, status="succeeded"):
            drafts = self.started[str(run.pk)] + run.approvals.filter(decision="rejected").count()
            steps = ["receive", "check", "price", *(f"draft {number + 1}" for number in range(drafts)), "pay"]
            its_effects = [effect for effect in effects if effect["run"] == str(run.pk)]
            yield from (f"Flow {run.pk}: {finding}" for finding in audit_steps(steps, run.data["done"], its_effects))


def audit_steps(steps, done, effects):
    if sorted(step for step, _ in done) != sorted(steps):
        yield f"its state has the steps {done}, not {steps}"
    keys = {effect["key"]: effect["step"] for effect in effects}
    if sorted(keys.values()) != sorted(steps):
        yield f"the effects with a key of their own are {sorted(keys.values())}, not {steps}"
    for step, finished_in in done:
        attempts = [effect["attempt"] for effect in effects if effect["step"] == step]
        if attempts.count(finished_in) != 1 or max(attempts) > finished_in:
            yield f"{step} finished in attempt {finished_in}, and ran in {attempts}"
