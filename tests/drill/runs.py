"""A user's runs. Each accepted one must succeed once, with its answer and its files."""

import re
from collections import Counter

from archive.cold.decision import note_for
from archive.cold.history import history
from archive.cold.journals import whole_trace
from memory.errors import CrewkeepError
from memory.management.base import to_json
from pipelines.artifacts.store import read_artifact
from tests.drill.marks import foreign_marks, stamp, text_in

ENDINGS = {"succeeded", "failed", "cancelled"}
# The attempt cap is meant to end a run that is unlucky three times.
BAD_LUCK = re.compile("Its worker stopped")


class Runs:
    def __init__(self, client):
        self.client = client
        # The body of each accepted request, by its run's id.
        self.accepted = {}
        self.retries = Counter()

    def ask(self, step, *, report=""):
        question = f"How many days of paid annual leave do full-time employees get? ({stamp(self.client.mark, step)})"
        return self._submit("/ask", step, question=question, report=report)

    def start(self, step, crew, **inputs):
        return self._submit("/runs", step, crew=crew, inputs=inputs)

    def retry_failed(self):
        """Return whether there were any. The audit judges why they failed."""
        failed = [run["run"] for run in self.client.get("/runs", status="failed", limit=200)["items"]]
        to_retry = [run_id for run_id in failed if not self.retries[run_id]]
        for run_id in to_retry:
            # Forgetting may have taken what a retry needs.
            if self.client.send("POST", f"/runs/{run_id}/retry", accept=[409]).is_success:
                self.retries[run_id] += 1
        return any(self.retries[run_id] for run_id in to_retry)

    def audit(self, *, has_forgotten):
        user = self.client.user
        runs = {str(run.pk): run for run in user.runs.all()}
        if runs.keys() != self.accepted.keys():
            yield f"these runs were either accepted or stored, but not both: {runs.keys() ^ self.accepted.keys()}"
        said = history(user=user)
        for run_id in runs.keys() & self.accepted.keys():
            run, body = runs[run_id], self.accepted[run_id]
            findings = [*self._audit_ending(run), *audit_messages(run, body, said), *self._audit_files(run, body)]
            if run.cleared and not has_forgotten:
                findings.append("was cleared, though its user forgot nothing")
            yield from (f"run {run_id} {finding}" for finding in findings)

    def _submit(self, path, step, **body):
        body["session"] = f"session-{step % 3}"
        run_id = self.client.post(path, json=body, headers={"Idempotency-Key": f"step-{step}"})["run"]
        self.accepted[run_id] = body
        return run_id

    def _audit_ending(self, run):
        trace = whole_trace(run)
        endings = [event for event in trace.events if event.kind in ENDINGS]
        kinds = [event.kind for event in endings]
        if kinds != ["failed"] * self.retries[str(run.pk)] + [run.status]:
            yield f"is {run.status}, and ended as {kinds}"
        # Forgetting cancels the unfinished runs that it clears, and blanks their errors.
        if not run.cleared:
            if run.status != "succeeded":
                yield f"is {run.status}: {run.error}"
            for event in endings:
                if event.kind == "failed" and not BAD_LUCK.search(event.detail):
                    yield f"failed: {event.detail}"
        if foreign_marks(self.client.mark, to_json(trace)):
            yield "holds another user's data"

    def _audit_files(self, run, body):
        files = list(run.artifacts.all())
        expected = int(bool(body.get("report")) or body.get("crew") == "sales-analysis")
        # An answer that repeats a forgotten secret is replaced by a note, and its report goes with it.
        if run.cleared and run.output == note_for("An answer in English."):
            expected = 0
        if run.status == "succeeded" and len(files) != expected:
            yield f"has {len(files)} files, not {expected}, and the output {run.output!r}"
        for file in files:
            try:
                if foreign_marks(self.client.mark, text_in(read_artifact(file))):
                    yield f"has another user's data in {file.key}"
            except CrewkeepError as error:
                yield f"has a file that cannot be read: {error}"


def audit_messages(run, body, said):
    if "question" not in body:
        return
    questions = sum(message.content == body["question"] for message in said)
    answers = sum(message.role == "assistant" and message.run_id == run.pk for message in said)
    if (questions, answers) != (1, int(run.status == "succeeded")):
        yield f"is {run.status}, with {questions} questions and {answers} answers in the history"
